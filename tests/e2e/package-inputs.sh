#!/bin/bash
# What the package lane needs and cannot get in its box: two releases of the packages, and an old Debian.
set -euo pipefail
REPO=$(dirname "$(dirname "$(dirname "$(realpath "$0")")")")
source "$REPO/scripts/tools.sh"
source "$REPO/tests/testbed/lib.sh"
need_packages ccache fish git man-db systemd zsh

"$REPO/tests/e2e/releases.sh"
# The locale is part of what ccache looks up by.
{ echo "CCACHE_DIR=$(ccache -k cache_dir)" && { env | grep -E '^(LANG|LC_[A-Z]+)=' || true; }; } >"$REPO/build/test-dist/ccache-env"

root=$TESTBED/roots/bullseye
[[ ! -d $root ]] || exit 0
rm -rf "$root.part"
# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Label: Debian' | sed -n 1p)
unshare --mount --pid --uts --ipc --fork --kill-child --mount-proc \
  debootstrap --variant=minbase bullseye "$root.part" "$mirror" >/dev/null
mv "$root.part" "$root"
