#!/usr/bin/env bash
# Start a private Docker engine, in a network namespace with no uplink. Its containers' addresses
# answer only inside that namespace.
# Usage: docker-up.sh STATE_DIR; . STATE_DIR/docker.env     (as root; keep STATE_DIR short: it holds sockets)
set -euo pipefail
state=$(realpath -m "${1:?usage: $0 STATE_DIR}")
name=docker-$(printf %s "$state" | sha256sum | cut -c1-8)
export DOCKER_HOST=unix://$state/docker.sock
mkdir -p "$state"
printf 'export DOCKER_HOST=%q DOCKER_NETNS=%q\n' "$DOCKER_HOST" "/run/netns/$name" >"$state/docker.env"
if docker version >/dev/null 2>&1; then exit 0; fi

[ -e "/run/netns/$name" ] || ip netns add "$name"
ip -n "$name" link set lo up

# Debian 12's runsc does not start with networking.
runtimes={}
if runsc=$(command -v runsc); then
  runtimes="{\"runsc\": {\"path\": \"$runsc\", \"runtimeArgs\": [\"--network=none\", \"--host-uds=all\"]}}"
fi
echo "{\"deprecated-key-path\": \"$state/key.json\", \"dns\": [\"127.0.0.1\"], \"runtimes\": $runtimes}" >"$state/daemon.json"

# A test may restart the engine, which must outlive that run: see tests/support/janitor.py.
ulimit -S -m hard
setsid nsenter --net="/run/netns/$name" env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin \
  dockerd --config-file "$state/daemon.json" --host "$DOCKER_HOST" --pidfile "$state/docker.pid" \
  --data-root "$state/docker-data" --exec-root "$state/docker-exec" --cgroup-parent "/$name" \
  </dev/null >>"$state/dockerd.log" 2>&1 &

for _ in $(seq 300); do
  if docker version >/dev/null 2>&1; then exit 0; fi
  kill -0 $! 2>/dev/null || break
  sleep 0.2
done
tail -n 20 "$state/dockerd.log" >&2
exit 1
