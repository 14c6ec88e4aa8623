# shellcheck shell=bash
# Holding a slimmed library against its original with NVIDIA's own tool, for the tests and the benchmark.

# chosen_code CUOBJDUMP LIBRARY SM: a checksum of each cubin that such a GPU could run, or else of the library's PTX for it
chosen_code() {
  local folder sm file
  folder=$(mktemp -d) file=$(realpath "$2")
  (
    cd "$folder" || exit
    for ((sm = $3 / 10 * 10; sm <= $3; sm++)); do "$1" -all -arch "sm_$sm" -xelf all "$file" &>/dev/null || true; done
    compgen -G '*.cubin' >/dev/null || "$1" -all -xptx all "$file" >/dev/null
    find . -type f -exec sha256sum {} + | cut -c1-64 | sort
  )
  rm -r "$folder"
}

# count_wrappers WRAPPERS_PROGRAM LIBRARY: loads it, and prints how many fat binaries it registers
count_wrappers() {
  local address size
  read -r address size < <(readelf -SW "$2" | sed -n 's/.*\.nvFatBinSegment *PROGBITS *\([0-9a-f]*\) [0-9a-f]* \([0-9a-f]*\).*/\1 \2/p')
  "$1" "$2" "$address" "$size"
}
