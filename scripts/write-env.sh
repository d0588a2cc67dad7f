#!/usr/bin/env bash
# Write docker-compose's settings, with new secrets, unless the file is there already.
# Usage: write-env.sh FILE WORKSPACES_DIR
set -euo pipefail
[ ! -e "$1" ] || exit 0
mkdir -p "$2"
secret() { od -An -N32 -tx1 /dev/urandom | tr -d ' \n'; }
umask 077
cat >"$1" <<END
SANDWARD_API_TOKEN=swk_$(secret)
SANDWARD_SIGNING_KEY=$(secret)
POSTGRES_PASSWORD=$(secret)
WORKSPACES='$(cd "$2" && pwd -P)'
END
