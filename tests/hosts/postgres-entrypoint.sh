#!/bin/bash
# Takes POSTGRES_USER, POSTGRES_PASSWORD, POSTGRES_DB and PGDATA, as the official image does.
set -euo pipefail
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
export PGDATA=${PGDATA:-/var/lib/postgresql/data}
if [ "$(id -u)" = 0 ]; then
  install -d -o postgres -g postgres -m 700 "$PGDATA"
  exec setpriv --reuid=postgres --regid=postgres --init-groups "$0" "$@"
fi
user=${POSTGRES_USER:-postgres}
database=${POSTGRES_DB:-$user}
if [ ! -s "$PGDATA/PG_VERSION" ]; then
  initdb --no-sync -E UTF8 -U "$user" --auth-local=trust --auth-host=scram-sha-256 \
    --pwfile=<(echo "${POSTGRES_PASSWORD:?}")
  echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
  echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
  [ "$database" = postgres ] || echo "CREATE DATABASE \"$database\"" | postgres --single postgres >/dev/null
fi
exec "$@"
