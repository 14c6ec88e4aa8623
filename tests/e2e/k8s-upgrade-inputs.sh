#!/bin/bash
# Builds the last release's image from this repository's history, beside its chart, in the cache.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."
source scripts/tools.sh
release=$(<tests/e2e/last-release) folder=$CACHE/release
[[ ! -f $folder/.done || $(<"$folder/.done") != "$release" ]] || exit 0
git cat-file -e "$release" || fail "the upgrade test needs commit $release; run: git fetch --unshallow"
rm -rf "$folder" && mkdir -p "$folder"
git archive "$release" | tar -xC "$folder"
sed -i s,localhost/davit:dev,localhost/davit:release, "$folder/scripts/image.sh"
"$folder/dev" image >/dev/null
echo "$release" >"$folder/.done"
