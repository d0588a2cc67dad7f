#!/usr/bin/env bash
# Import the base images into the engine at DOCKER_HOST, and build Sandward's own on them.
# Usage: load-images.sh STATE_DIR
set -euo pipefail
state=${1:?usage: $0 STATE_DIR}

import() { # NAME TAG CHANGE...
  docker image inspect "$2" >/dev/null 2>&1 || docker import "${@:3}" "$state/images/$1.tar" "$2" >/dev/null
}
path=(-c 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin')
import python local/python:3.11 "${path[@]}"
import postgres local/postgres:15 "${path[@]}" -c 'ENTRYPOINT ["postgres-entrypoint"]' -c 'CMD ["postgres"]' -c 'EXPOSE 5432'
import bare local/bare:1

echo "Building the images" >&2
# Debian's own client has BuildKit built in. A newer one needs the buildx plugin.
PATH=/usr/bin:$PATH DOCKER_BUILDKIT=1 make -s -C "$(dirname "$0")/../.." image BASE_IMAGE=local/python:3.11 \
  >"$state/build.log" 2>&1 ||
  { tail -n 20 "$state/build.log" >&2; exit 1; }
