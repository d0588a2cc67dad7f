#!/usr/bin/env bash
# Run COMMAND beside a private Docker engine that holds the tests' images, and then stop the engine.
# COMMAND runs in the engine's network namespace, which has no uplink. Needs root, and Debian's packages.
# Usage: with-docker.sh COMMAND...
set -euo pipefail
here=$(dirname "$(realpath "$0")")
checkout=$here/../..
export TEST_HOSTS_STATE=${TEST_HOSTS_STATE:-/var/tmp/sandward-hosts}
state=$TEST_HOSTS_STATE
export PATH=$PATH:$checkout/.tools/bin

"$checkout/scripts/install-tools.sh" dockerd iptables ip debootstrap apt-ftparchive runsc docker-compose \
  openssl weed kubelet cni-plugins javac node psql \
  npm cargo cmake chromium postgresql mvn junit5 libmaven-{compiler,resources}-plugin-java
make -s -C "$checkout" test-setup wheels .tools/{e2b,frameworks}/.installed
"$here/base-images.sh" "$state"

trap '"$here/docker-down.sh" "$state"' EXIT
"$here/docker-up.sh" "$state"
. "$state/docker.env"
"$here/load-images.sh" "$state"
nsenter --net="$DOCKER_NETNS" "$@"
