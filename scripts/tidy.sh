#!/bin/bash
# Runs clang-tidy on every compiled source. Nearly all of its time goes to library headers, so the sources of a folder
# that share their flags are checked as one unit. A unit that passed is skipped until it, a header or the rules change.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."
mkdir -p build/tidy
cp .clang-tidy build/tidy/

# What each unit of a unity build includes.
jq -r '.[].file | select(test("/Unity/"))' build/compile_commands.json | while read -r unit; do
  sed -n 's/^#include "\(.*\)"/\1/p' "$unit" | jq -nR --arg unit "$unit" '{($unit): [inputs]}'
done | jq -s add >build/tidy/unity.json

# clang cannot read GCC's precompiled headers, and does not know all of its warnings. The simulator's libraries and the
# benchmarks each define the same symbols, so they stay apart.
jq --arg top "$PWD/" --slurpfile unity build/tidy/unity.json '
  map(.file = ($unity[0][.file] // [.file])[] | select(.file | test("cmake_pch|/generated/") | not)
      | (" -include \($top)src/base/pch.h" + if .command | contains("unit-tests") then " -include gmock/gmock.h" else "" end) as $precompiled
      | .flags = (.command | sub(" -include [^ ]*/cmake_pch.hxx"; $precompiled)
                  | gsub(" -Winvalid-pch| -Wno-restrict| -Wno-maybe-uninitialized| -mtls-dialect=gnu2| -Werror| -o .*| -DDAVIT_VERSION=[^ ]*"; ""))
      | .unit = (.file | ltrimstr($top) | if test("^(bench|sim/driver|sim/gpu_)|/main.cc$") then .
                                           else sub("^src/agent/[^/]*/"; "src/agent/") | sub("/[^/]*_test.cc$"; "/tests") | sub("/[^/]*.cc$"; "") end))
  | unique_by(.file) | group_by([.unit, .flags]) | sort_by(-length) | to_entries
  | map("\($top)build/tidy/\(.value[0].unit | gsub("/"; "-"))-\(.key).cc" as $file
        | {directory: .value[0].directory, $file, command: "\(.value[0].flags) -DDAVIT_VERSION=\\\"0\\\" -c \($file)",
           sources: [.value[].file]})' build/compile_commands.json >build/tidy/units.json
jq 'map(del(.sources))' build/tidy/units.json >build/tidy/compile_commands.json

RULES=$(find src sim tests bench -name '*.h' | sort | xargs cat .clang-tidy | sha256sum)
export RULES
# shellcheck disable=SC2016 # the inner shell expands it
jq -r '.[] | [.file, .sources[]] | @sh' build/tidy/units.json | xargs -P "$(nproc)" -L 1 bash -c '
  stamp=build/tidy/$({ echo "$RULES $*"; cat "$@"; } | sha256sum | cut -c1-32)
  [[ -e $stamp ]] && exit
  printf "#include \"%s\"  // NOLINT(bugprone-suspicious-include)\n" "$@" >"$0"
  output=$(clang-tidy --quiet -p build/tidy "$0" 2>&1) || { echo "$output"; exit 1; }
  touch "$stamp"'
echo "clang-tidy: no findings"
