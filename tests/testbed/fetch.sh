#!/bin/bash
# Gathers the engines, Kubernetes, base images and real driver files. Finished parts are skipped.
set -eu
source "$(dirname "$0")/lib.sh"
export DEBIAN_FRONTEND=noninteractive
mkdir -p "$TESTBED"/{roots,images}
cd "$TESTBED"

# Children inherit the lock, so a run waits for whatever a killed one left working.
exec 9>fetch.lock
flock 9

# Making the images again would pull them from under a running box.
recipe=$(cat "$HERE"/{fetch,images}.sh | sha256sum)
[[ -f .done && $(<.done) == "$recipe" ]] && exit

apt-get update -qq
apt-get install -y -qq busybox-static debootstrap iproute2 iptables libyajl2 tini uidmap >/dev/null
# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Label: Debian' | head -1)

# part FOLDER MAKER PACKAGE...: a conda prefix cannot be renamed into place, so a stamp marks a finished folder.
part() {
  [[ -f $1/.done && $(<"$1/.done") == "$*" ]] && return
  rm -rf "$1"
  "$2" "$1" "${@:3}"
  echo "$*" >"$1/.done"
}

from_conda() { micromamba create -y -q -p "$TESTBED/$1" -c conda-forge "${@:2}"; }

# Debian's engines are unpacked, never installed. All of them run on bookworm's glibc.
from_debian() {
  local apt=$TESTBED/apt/$1 deb
  local options=(-qq -o "Dir::Etc::sourcelist=$apt/sources" -o Dir::Etc::sourceparts=-
    -o "Dir::State::lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o APT::Sandbox::User=root)
  rm -rf "$apt"
  mkdir -p "$apt"/{lists/partial,cache}
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$apt/sources"
  apt-get "${options[@]}" update
  (cd "$apt" && apt-get "${options[@]}" download "${@:2}")
  for deb in "$apt"/*.deb; do dpkg -x "$deb" "$1"; done
}

part conda from_conda kubernetes-{server,node,client,helm} etcd runc crun cni-plugins docker-compose=2
part podman from_conda podman
part bookworm from_debian containerd docker.io crun
part trixie from_debian containerd docker.io docker-cli runsc
part sid from_debian containerd docker.io docker-cli

# Package scripts may mount things and signal pid 1, so they get namespaces of their own.
confined() { unshare --mount --pid --uts --ipc --fork --kill-child --mount-proc "$@"; }

# bootstrap NAME SUITE [PACKAGE...]
bootstrap() {
  local root=roots/$1 suite=$2
  shift 2
  [[ -d $root ]] && return
  rm -rf "$root.part"
  confined debootstrap --variant=minbase --components=main,contrib,non-free,non-free-firmware \
    "$suite" "$root.part" "$mirror" >/dev/null
  if (($#)); then
    cp /etc/hosts "$root.part/etc/"
    confined chroot "$root.part" sh -c "apt-get update -qq && apt-get install -y -qq --no-install-recommends $*" >/dev/null 2>&1
  fi
  rm -f "$root.part"/var/cache/apt/archives/*.deb
  mv "$root.part" "$root"
}
driver=(libcuda1 libnvidia-ml1 nvidia-smi libnvidia-{ptxjitcompiler1,nvvm4,cfg1,allocator1,encode1,opticalflow1,rtcore}
  libnvcuvid1 libcudadebugger1 nvidia-{cuda-mps,driver-libs,vulkan-icd,opencl-icd} firmware-nvidia-gsp)
bootstrap debian bookworm
bootstrap driver-535 bookworm "${driver[@]}"
bootstrap driver-550 trixie "${driver[@]}"

"$HERE/images.sh"
echo "$recipe" >.done
