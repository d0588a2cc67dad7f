#!/usr/bin/env bash
# Undo docker-up.sh. Images stay in STATE_DIR.
# Usage: docker-down.sh STATE_DIR
set -euo pipefail
state=$(realpath -m "${1:?usage: $0 STATE_DIR}")
name=docker-$(printf %s "$state" | sha256sum | cut -c1-8)
export DOCKER_HOST=unix://$state/docker.sock

pid=$(cat "$state/docker.pid" 2>/dev/null || true)
if [ -n "$pid" ] && grep -qaF -- "$state/docker.pid" "/proc/$pid/cmdline" 2>/dev/null; then
  docker ps -aq | xargs -r docker rm -fv >/dev/null || true
  kill "$pid"
  timeout 30 tail --pid="$pid" -s 0.1 -f /dev/null || { echo "dockerd $pid did not stop" >&2; exit 1; }
fi
# An engine that was killed while it started a container has lost track of that shim, and of its child.
for shim in $(pgrep -x containerd-shim || true); do
  if grep -qaF -- "$state/docker-exec/" "/proc/$shim/cmdline" 2>/dev/null; then
    for lost in $(pgrep -P "$shim" || true) "$shim"; do
      kill -KILL "$lost" 2>/dev/null || true
      timeout 5 tail --pid="$lost" -s 0.1 -f /dev/null || true
    done
  fi
done
findmnt -rno TARGET | awk -v p="$state/docker-" 'index($0, p) == 1' | sort -r | xargs -r umount
if [ -e "/run/netns/$name" ]; then ip netns delete "$name"; fi
for folder in /sys/fs/cgroup/"$name" /sys/fs/cgroup/*/"$name"; do
  if [ -d "$folder" ]; then find "$folder" -depth -type d -delete; fi
done
