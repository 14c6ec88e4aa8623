#!/bin/bash
# Packs the build as two releases, build/test-dist/1 and 2, unless nothing has changed since they were packed.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."
stamp=build/test-dist/packed
[[ ! -e $stamp || $(find build/{bin,lib,share} cmake docs packaging -newer $stamp -print -quit) ]] || exit 0
rm -f $stamp
for release in 1 2; do packaging/build.sh build/test-dist/$release $release >/dev/null; done
touch $stamp
