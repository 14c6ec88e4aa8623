# shellcheck shell=bash
# Getting what the build and the tests need, and saying what this machine cannot do.

CACHE=${DAVIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/davit}
left_out=()

has() { command -v "$1" >/dev/null; }

fail() {
  echo "dev: $*" >&2
  exit 1
}

# In CI nothing may be left out.
leave_out() {
  [[ ! ${CI:-} ]] || fail "CI cannot run $*"
  left_out+=("$*")
}

report_left_out() { ((${#left_out[@]} == 0)) || printf 'left out: %s\n' "${left_out[@]}"; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif has sudo; then
    sudo "$@"
  else
    fail "this step needs root, and there is no sudo: $*"
  fi
}

# need_packages DEBIAN_PACKAGE...
need_packages() {
  if ! has dpkg-query; then
    echo "dev: there is no apt here; assuming that you have installed the equivalents of: $*" >&2
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "installing ${missing[*]}" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# can_have DEBIAN_PACKAGE...: installs them, unless that takes a root that this user lacks.
can_have() { if ((EUID == 0)) || has sudo; then need_packages "$@"; else (need_packages "$@") 2>/dev/null; fi; }

# need_unpacked FOLDER DEBIAN_PACKAGE...: unpacks into the cache what would disturb the machine if it were installed.
need_unpacked() {
  local folder=$CACHE/$1 package
  [[ -f $folder/.done && $(<"$folder/.done") == "$*" ]] && return
  has apt-get || fail "apt is needed to fetch ${*:2}"
  rm -rf "$folder" && mkdir -p "$folder"
  download() { (cd "$folder" && apt-get download -qq -o APT::Sandbox::User=root "$@"); }
  download "${@:2}" 2>/dev/null || { as_root apt-get update -qq && download "${@:2}"; } || fail "cannot fetch ${*:2}"
  for package in "$folder"/*.deb; do dpkg -x "$package" "$folder" && rm "$package"; done
  echo "$*" >"$folder/.done"
}

can_use_conda() { has micromamba && [[ $(uname -m) == x86_64 ]]; }

# need_conda FOLDER [--no-deps] PACKAGE...: unpacks conda-forge packages into the cache.
need_conda() {
  local prefix=$CACHE/$1
  [[ -f $prefix/.done && $(<"$prefix/.done") == "$*" ]] && return
  echo "fetching ${*:2}" >&2
  rm -rf "$prefix"
  micromamba create -y -q -p "$prefix" -c conda-forge "${@:2}" >&2 || fail "cannot fetch ${*:2}"
  echo "$*" >"$prefix/.done"
}

# sysroot GLIBC_VERSION: prints its folder. 2.17 is CentOS 7's, and 2.28 RHEL 8's.
sysroot() {
  need_conda "glibc-$1" --no-deps "sysroot_linux-64=$1"
  echo "$CACHE/glibc-$1/x86_64-conda-linux-gnu/sysroot"
}

fetch_test_inputs() {
  need_conda nvidia-headers --no-deps cuda-nvml-dev=13.2 cuda-cudart-dev_linux-64=13.2
  sysroot 2.17 >/dev/null
}

# Prints what the testbed's boxes need and this machine lacks.
testbed_lacks() {
  local missing=()
  ((EUID == 0)) || missing+=(root)
  can_use_conda || missing+=("micromamba on x86-64")
  [[ -d /sys/fs/cgroup/devices && -d /sys/fs/cgroup/unified ]] || missing+=("hybrid cgroups (v1 beside v2)")
  grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release || missing+=("Debian 12")
  ((${#missing[@]} == 0)) || printf '%s\n' "${missing[@]}" | paste -sd, | sed 's/,/, /g'
}

# Prints what the testbed's virtual machine needs and this machine lacks.
vm_lacks() { { ((EUID == 0)) && has apt-get && [[ $(uname -m) == x86_64 ]]; } || echo "root and apt on x86-64"; }
