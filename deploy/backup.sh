#!/usr/bin/env bash
# Back up every BACKUP_SECONDS into a new folder of BACKUP_DIR, and keep the last BACKUP_KEEP.
# A backup has the files of SANDWARD_HOME, the bots' state in BOT_HOME, and the PostgreSQL database that
# SANDWARD_DATABASE_URL or the PG* variables name.
# Usage: backup.sh [once]
set -euo pipefail
shopt -s nullglob
umask 077
fail() { echo "backup: $*" >&2; exit 2; }

home=${SANDWARD_HOME:-/var/lib/sandward} bots=${BOT_HOME:-/var/lib/sandward-bot}/bots
seconds=${BACKUP_SECONDS:-86400} keep=${BACKUP_KEEP:-7} retry_seconds=300
[[ "$*" =~ ^(once)?$ ]] || fail "usage: $0 [once]"
[[ $seconds =~ ^[1-9][0-9]{0,8}$ ]] || fail "BACKUP_SECONDS must be a whole number above zero"
[[ $keep =~ ^[1-9][0-9]{0,8}$ ]] || fail "BACKUP_KEEP must be a whole number above zero"
[ -d "$home" ] || fail "$home is not a folder"
folder=${BACKUP_DIR:-/backups}
mkdir -p "$folder"

copy_master() {
  local name present=()
  for name in api_token signing_key chats images; do
    [ ! -e "$home/$name" ] || present+=("$name")
  done
  # 1 says that a file changed while it was read, as a running sandbox's do.
  tar -C "$home" --xattrs --xattrs-include='user.*' --numeric-owner --sparse -cpf "$1/files.tar" \
    -T /dev/null "${present[@]}" || [ $? = 1 ]
  pg_dump --no-owner --no-password ${SANDWARD_DATABASE_URL:+"$SANDWARD_DATABASE_URL"} >"$1/database.sql"
}

# A running bot locks other readers out of its SQLite store. A copy of files that have not changed meanwhile
# is what a crash would have left, and SQLite recovers from that.
copy_bots() {
  for _ in {1..30}; do
    rm -rf "$1/bots"
    if cp -a "$bots" "$1/bots" && diff -rq "$bots" "$1/bots" >/dev/null; then return; fi
    sleep 0.2
  done
  fail "the files in $bots never held still"
}

list_backups() { backups=("$folder"/[0-9][0-9][0-9][0-9]-*T*Z); }

# A backup gets its name only when it is whole, and only then does an older one go.
back_up() {
  exec 9>"$folder/.lock"
  flock 9
  rm -rf "$folder/.partial"
  trap 'rm -rf "$folder/.partial"' EXIT
  mkdir "$folder/.partial"
  [ ! -d "$bots" ] || copy_bots "$folder/.partial"
  copy_master "$folder/.partial"
  sync -f "$folder/.partial"
  mv -T "$folder/.partial" "$folder/$(date -u +%Y-%m-%dT%H%M%S.%3NZ)"
  list_backups
  echo "backup: wrote ${backups[-1]}"
  ((${#backups[@]} <= keep)) || rm -rf "${backups[@]:0:${#backups[@]}-keep}"
}

if [ "${1:-}" = once ]; then
  back_up
  exit
fi

trap 'jobs -p | xargs -r kill 2>/dev/null || :; exit 0' TERM INT
pause() { sleep "$1" & wait $!; }
while :; do
  # Counted from the last backup, so that restarts don't push the older ones out.
  list_backups
  if ((${#backups[@]})); then
    left=$(($(stat -c %Y "${backups[-1]}") + seconds - $(date +%s)))
    ((left <= 0)) || pause $((left < seconds ? left : seconds))
  fi
  if bash "$0" once; then
    rm -f "$folder/FAILED"
  else
    echo "backup: failed; trying again in $retry_seconds s" >&2
    touch "$folder/FAILED" || :
    pause "$retry_seconds"
  fi
done
