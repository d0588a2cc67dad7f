#!/usr/bin/env bash
# Make the tests' base images from Debian's packages, so that no image registry is needed.
# Usage: base-images.sh STATE_DIR     (as root; keeps each as a tarball in STATE_DIR/images)
set -euo pipefail
state=$(realpath -m "${1:?usage: $0 STATE_DIR}")
here=$(dirname "$(realpath "$0")")
mkdir -p "$state"/{images,debs}
work=$(mktemp -d "$state/build.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT

debian() { # ROOT PACKAGES
  unshare --mount debootstrap --variant=minbase --cache-dir="$state/debs" --include="$2" \
    bookworm "$1" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >"$state/debootstrap.log" 2>&1 ||
    { tail -n 20 "$state/debootstrap.log" >&2; exit 1; }
  rm -rf "$1"/var/cache/apt/archives/*.deb "$1"/var/lib/apt/lists/* "$1"/usr/share/{doc,man,locale}/*
  : >"$1/etc/resolv.conf"
}

make_python() {
  debian "$1" python3,python3-pip,python3-venv,python-is-python3,ca-certificates,curl,git,make,procps
}

make_postgres() {
  debian "$1" postgresql-15
  rm -rf "$1"/var/lib/postgresql/* "$1"/etc/postgresql/* "$1"/etc/ssl/private/*
  install "$here/postgres-entrypoint.sh" "$1/usr/local/bin/postgres-entrypoint"
}

# No Python and no C library: what a user's own image may be like.
make_bare() {
  mkdir -p "$1"/{bin,tmp}
  cp "$(command -v busybox)" "$1/bin/busybox"
  cp "$(command -v bash-static)" "$1/bin/bash"
  chroot "$1" /bin/busybox --install -s /bin
}

for name in python postgres bare; do
  [ ! -f "$state/images/$name.tar" ] || continue
  echo "Making the $name base image" >&2
  "make_$name" "$work/$name"
  tar -C "$work/$name" --numeric-owner -cf "$work/$name.tar" .
  mv "$work/$name.tar" "$state/images/"
done

# What the Python image lacks for the packages that the tests install in it.
if [ ! -d "$state/mirror" ]; then
  echo "Making a small package mirror" >&2
  mkdir -p "$work"/{root,mirror}
  tar -C "$work/root" -xf "$state/images/python.tar"
  apt=(apt-get -qq -o Dir="$work/root" -o Dir::State::status="$work/root/var/lib/dpkg/status" -o APT::Sandbox::User=root)
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends jq openssh-client redis-server
  mv "$work"/root/var/cache/apt/archives/*.deb "$work/mirror/"
  (cd "$work/mirror" && apt-ftparchive packages . >Packages)
  mv "$work/mirror" "$state/"
fi
