#!/bin/bash
# weaken.sh [GUARD...]: shows that the hostile-image tests can fail. For each guard it builds a davit-runtime without it,
# checks that this still starts a plain GPU container, and expects the named test to fail.
set -euo pipefail
REPO=$(dirname "$(dirname "$(realpath "$0")")")
source "$REPO/tests/testbed/lib.sh"

# guard @ the test that must notice @ source @ sed script
GUARDS=$(
  cat <<'T'
in-root      @ wrapper: no link      @ base/root.cc @ s/RESOLVE_IN_ROOT | links/links/; s/root.get(), path.c_str()/root.get(), ("." + path).c_str()/
walk         @ openat2: no link      @ base/root.cc @ s/open_at(name, O_PATH | O_NOFOLLOW)/open_at(name, O_PATH)/
descriptor   @ live: no link         @ base/root.cc @ s/Fd::open(found.proc_path(), /dir_.open_at("." + path, /
regular-only @ CDI: no FIFO          @ base/root.cc @ s/!S_ISREG(found.status().st_mode) || //
kernel-files @ the kernel's files    @ base/root.cc @ s/ || is_kernel_file(found)//
size         @ oversized file        @ base/root.cc @ s/file.read_all(limit, path)/file.status().st_size > 1 << 30 ? "" : &/
includes     @ thousands of files    @ formats/ld_so_conf.cc @ s/seen.size() >= kMaxFiles || //
volume       @ writable volume       @ inject/rootfs.cc @ s/return skip(path, "it is in a writable volume")/return true/
new-file     @ by a hard link        @ inject/rootfs.cc @ s/(create_file(\*folder, temporary_name(), content, path) && rename_into_place(\*folder, name_of(path)))/(folder->open_at(name_of(path), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0644).write_all(content, path), true)/
leave-image  @ hook is static        @ inject/hook.cc @ /::chdir/d
environment  @ hook is static        @ inject/oci_spec.cc @ s/append_once(spec\["hooks"\]\[stage\], hook)/hook.erase("env"), &/
capabilities @ hook is confined      @ inject/confine.cc @ /^  drop_capabilities();/d
filter       @ hook is confined      @ inject/confine.cc @ /^  filter_calls();/d
T
)

work=$REPO/build/weakened
trap 'box_down weaken; rm -rf "$work"' EXIT
box_up weaken
box weaken cmake --install "$REPO/build" --prefix /usr >/dev/null
passes() {
  box weaken env REPO="$REPO" TESTBED="$TESTBED" TMPDIR=/var/tmp bats --tap --filter "$2" "$REPO/tests/e2e/$1.bats" </dev/null >"$work/log" 2>&1 &&
    grep -q '^ok' "$work/log"
}

# build_without SOURCE SED_SCRIPT: its objects go ahead of the library. In inject/ the callers lie in the same unit.
build_without() {
  local sources=("$work/src/$1")
  rm -rf "$work" && mkdir "$work" && cp -r "$REPO/src" "$work"
  sed -i "$2" "$work/src/$1"
  ! cmp -s {"$REPO","$work"}"/src/$1" || { echo "the script no longer changes $1" >&2 && exit 1; }
  [[ $1 != inject/* ]] || sources=("$work"/src/inject/*.cc)
  printf '#include "%s"\n' "${sources[@]}" | grep -v _test.cc >"$work/unit.cc"
  g++ -std=c++20 -w -I"$work/src" -include base/pch.h "$work/unit.cc" "$REPO"/build/src/CMakeFiles/davit-runtime.dir/Unity/*.o \
    "$REPO/build/src/libdavit_core.a" -lyaml -static -Wl,--gc-sections,--allow-multiple-definition -o "$work/davit-runtime"
}

missed=0
while IFS=@ read -r guard test source script; do
  read -r guard <<<"$guard" && read -r test <<<"$test" && read -r source <<<"$source"
  [[ $# == 0 || " $* " == *" $guard "* ]] || continue
  build_without "$source" "$script"
  box weaken cp "$work/davit-runtime" /usr/bin
  passes hostile 'a damaged cache' || { cat "$work/log" && echo "without $guard no container starts" >&2 && exit 1; }
  if passes hostile "$test" || ! grep '^not ok' "$work/log" >"$work/failed"; then
    echo "$guard: NOT NOTICED" && missed=1
  else
    echo "$guard: noticed by \"$(cut -d' ' -f4- "$work/failed")\""
  fi
done <<<"$GUARDS"
exit $missed
