#!/usr/bin/env bash
# Run COMMAND once for each Debian SUITE, with the bubblewrap that was released in it first on PATH.
# Debian 11's is 0.4.1, as RHEL 9's was; Debian 12's is 0.8, which like Ubuntu 24.04's has no overlays.
# Usage: with-old-bubblewrap.sh "SUITE..." COMMAND...     (on Debian, after `apt-get update`)
set -euo pipefail
work=$(mktemp -d /var/tmp/sandward-bubblewrap.XXXXXX)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)

for suite in $1; do
  mkdir -p "$work/$suite/lists/partial"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$work/$suite/sources"
  apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::State::status=/dev/null
    -o "Dir::Etc::sourcelist=$work/$suite/sources" -o Dir::Etc::sourceparts=-
    -o "Dir::State::lists=$work/$suite/lists" -o "Dir::Cache=$work/$suite")
  (cd "$work/$suite" && "${apt[@]}" update && "${apt[@]}" download bubblewrap && dpkg -x ./*.deb .)
  "$work/$suite/usr/bin/bwrap" --version
  PATH=$work/$suite/usr/bin:$PATH "${@:2}"
done
