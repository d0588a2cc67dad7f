#!/usr/bin/env bash
# Install each named program, unless it is there already.
# Usage: install-tools.sh [--optional] PROGRAM...     (--optional: a failure is only reported)
set -euo pipefail
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
PATH=$tools/bin:$PATH
PATH=$PATH:/usr/sbin

has() {
  case $1 in
    # The system's, which is the one that a process sandbox sees.
    python3-venv) /usr/bin/python3 -c 'import ensurepip' 2>/dev/null ;;
    cargo | javac | node | npm | psql) PATH=/usr/local/bin:/usr/bin command -v "$1" >/dev/null ;;
    libmaven-*-java) [ -d "/usr/share/maven-repo/org/apache/maven/plugins/${1:3:-5}" ] ;;
    junit5) [ -d /usr/share/maven-repo/org/junit/junit-bom ] ;;
    postgresql) compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ;;
    dbus-user-session) [ -e /usr/lib/systemd/user/dbus.socket ] ;;
    cni-plugins) [ -x /usr/lib/cni/bridge ] ;;
    *) command -v "$1" >/dev/null ;;
  esac
}
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

from_system() {
  if has apt-get; then
    # A machine that has just started may be installing its updates.
    as_root apt-get update -qq &&
      as_root env DEBIAN_FRONTEND=noninteractive apt-get install -o DPkg::Lock::Timeout=300 -qq -y "$1" >/dev/null
  elif has dnf; then as_root dnf install -q -y "$1"
  elif has zypper; then as_root zypper -q -n install "$1"
  elif has pacman; then as_root pacman -S --noconfirm "$1"
  elif has apk; then as_root apk add "$1"
  else false
  fi
}

from_conda_forge() { # NAME PROGRAM [PACKAGE...]: by default, the package of that name
  local packages=("${@:3}")
  for conda in micromamba mamba conda; do
    if has "$conda" && "$conda" create -q -y -p "$tools/$1" -c conda-forge "${packages[@]:-$1}" >/dev/null; then
      mkdir -p "$tools/bin" && ln -sf "../$1/bin/$2" "$tools/bin/$2" && return
    fi
  done
  false
}

# Unpacked, since installing Debian's package would start a Prometheus server. conda-forge's has no promtool.
promtool_from_debian() {
  has apt-get && mkdir -p "$tools"/{bin,promtool} || return
  as_root apt-get update -qq || true # The lists that are there may do, and the rest needs no root.
  local package=prometheus
  if apt-cache show promtool 2>/dev/null | grep -c '^Filename' >/dev/null; then package=promtool; fi
  (cd "$tools/promtool" && apt-get download -qq "$package" && dpkg-deb -x ./*.deb . && rm ./*.deb) &&
    ln -sf ../promtool/usr/bin/promtool "$tools/bin/promtool"
}

install() {
  case $1 in
    bwrap) from_system bubblewrap || from_conda_forge bubblewrap bwrap ;;
    grpcurl)
      from_conda_forge grpcurl grpcurl ||
        { has go && GOBIN=$tools/bin go install github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.9.3; } ;;
    promtool) promtool_from_debian ;;
    weed) from_conda_forge seaweedfs weed ;;
    docker-compose) from_conda_forge docker-compose docker-compose ;;
    kubelet) from_conda_forge kubernetes kubelet etcd kubernetes-server kubernetes-node kubernetes-client ;;
    cni-plugins) from_system containernetworking-plugins ;;
    dockerd) from_system docker.io ;;
    apt-ftparchive) from_system apt-utils ;;
    busybox) from_system busybox-static ;;
    ip) from_system iproute2 ;;
    cc) from_system gcc ;;
    rg) from_system ripgrep ;;
    linux.uml) from_system user-mode-linux ;;
    mkfs.xfs) from_system xfsprogs ;;
    javac) from_system default-jdk-headless ;;
    mvn) from_system maven ;;
    node) from_system nodejs ;;
    psql) from_system postgresql-client ;;
    top) from_system procps ;;
    *) from_system "$1" ;;
  esac
}

optional=false
if [ "$1" = --optional ]; then optional=true; shift; fi
for program in "$@"; do
  has "$program" && continue
  echo "Installing $program" >&2
  install "$program" || { echo "Could not install $program: install it, and put it on PATH." >&2; $optional; }
done
