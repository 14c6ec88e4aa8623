#!/usr/bin/env bats
# ./dev hardware-check on the simulator: each check passes on a working node, and fails when its subject is wrong.
# shellcheck disable=SC2016 # the inner shell expands it
source "$BATS_TEST_DIRNAME/lib.bash"

setup() {
  node l4x4
  allow_user_namespaces
  export DAVIT_BIN=/usr/bin
}

hardware_check() { "$REPO/dev" hardware-check /var/tmp/recorded.yaml "$@" 2>/dev/null; }
verdicts() { same "$(grep -v '^ ' <<<"$output" | xargs)" "$*"; }

# with_smi SED_SCRIPT: an nvidia-smi that disagrees
with_smi() {
  mkdir -p /var/tmp/other
  printf '#!/bin/sh\n/usr/bin/nvidia-smi "$@" | sed "%s"\n' "$1" >/var/tmp/other/nvidia-smi
  chmod +x /var/tmp/other/nvidia-smi
  PATH=/var/tmp/other:$PATH
}

@test "every check passes on a working node, the report has them all, and the profile simulates that node again" {
  node mixed
  run -0 hardware_check --checkpoint
  verdicts "ok "{discovery,doctor,probe,hook,runtime,validation,profile,capture,health,metrics} \
    "ok "{memory-cap,capped-smi,compute-cap,coupled-ranks,mps} "left out "{pytorch-memory,pytorch-compute,jax,cupy,slim,checkpoint}
  [[ $(</var/tmp/hardware-report.txt) == *"$output"*"==== profile.yaml"*"==== nvidia-smi.xml"* ]]
  local before && before=$(davit gpus --json && davit topo)
  node l4x4
  node /var/tmp/recorded.yaml
  same "$(davit gpus --json && davit topo)" "$before"
}

@test "it needs neither root nor an OCI runtime" {
  mkdir -m 777 /var/tmp/user
  run -0 --separate-stderr setpriv --reuid 1000 --regid 1000 --clear-groups env PATH=/usr/bin TMPDIR=/var/tmp/user \
    "$REPO/dev" hardware-check /var/tmp/user/profile.yaml --only discovery probe hook runtime profile memory-cap
  local runtime="left out"
  [[ ! -e /usr/bin/runc && ! -e /usr/bin/crun ]] || runtime=ok
  verdicts "ok "{discovery,probe,hook} "$runtime runtime" "ok "{profile,memory-cap}
}

@test "a check fails when nvidia-smi disagrees, a GPU miscomputes or one is lost, and the others still run" {
  davit-sim set --gpu 3 --fault miscompute
  run -1 hardware_check --only discovery probe hook runtime validation profile
  verdicts "ok discovery" "FAILED "{probe,hook,runtime,validation} "ok profile"
  davit-sim set --gpu 3 --fault lost
  run -1 hardware_check --only doctor profile
  verdicts "FAILED "{doctor,profile}
  node l4x4
  with_smi 's/23034/23040/; s/<remapped_row_failure>No/<remapped_row_failure>Yes/'
  run -1 hardware_check --only discovery probe capture health
  verdicts "FAILED discovery ok probe" "FAILED "{capture,health}
}

@test "the checks of caps fail when the library does nothing" {
  mkdir -p /var/tmp/broken/lib/davit && cp -r /usr/lib/davit-sim /var/tmp/broken/lib
  mkdir /var/tmp/broken/bin && cp -a /usr/bin/davit* /var/tmp/broken/bin
  cp /usr/lib/davit-sim/other.so /var/tmp/broken/lib/davit/libdavit-limit.so
  DAVIT_BIN=/var/tmp/broken/bin run -1 hardware_check --only memory-cap capped-smi compute-cap
  verdicts "FAILED "{memory-cap,capped-smi,compute-cap}
  says "WRONG: refused: []"
  says "shows ['23034'] MiB under a cap of 3000"
  says "WRONG: kernels of 200 us under a cap of 30%"
}
