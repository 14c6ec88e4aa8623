#!/bin/bash
# What the vm lane needs of this machine: the emulator, and the packages.
set -euo pipefail
REPO=$(dirname "$(dirname "$(dirname "$(realpath "$0")")")")
source "$REPO/scripts/tools.sh"
need_packages qemu-system-x86 mmdebstrap debian-archive-keyring e2fsprogs busybox-static
"$REPO/tests/e2e/releases.sh"
