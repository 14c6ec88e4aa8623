#!/usr/bin/env bats
# davit validate on simulated silicon, which runs its kernels.
source "$BATS_TEST_DIRNAME/lib.bash"

teardown() { [[ ! ${HOLDER:-} ]] || kill "$HOLDER"; }

failures() { jq -r '.devices[] | select(.passed | not) | "\(.index): \(.failure)"' <<<"$output"; }

@test "sound GPUs and MIG devices pass, from the driver store too, with progress" {
  node mixed
  davit refresh
  rm "$LIB"/libnvidia-ptxjitcompiler*
  run -0 --separate-stderr davit validate --json
  same "$(jq -r '[.devices[] | select(.memory_bytes > 0 and .computed_steps > 0 and .to_gpu_mb_per_s > 0).index] | join(" ")' <<<"$output")" \
    "0 1:0 1:1 1:2 2 3"
  # shellcheck disable=SC2154 # bats sets it
  [[ $stderr == *"GPU 1:2: the memory test"* ]]
}

@test "each fault fails its own GPU, in the test that is meant to find it" {
  node h100x8
  davit-sim set --gpu 0 --fault miscompute
  davit-sim set --gpu 1 --fault bad-memory
  davit-sim set --gpu 2 --fault ecc
  davit-sim set --gpu 3 --pcie-width 8
  davit-sim set --gpu 4 --nvlinks-down 12
  run -1 --separate-stderr davit validate --json
  run failures
  same "${#lines[@]}" 5
  says "0: the computation failed: thread"
  says "1: the memory test failed: the word at"
  says "2: the computation failed: CUDA_ERROR_ECC_UNCORRECTABLE"
  says "3: it copies from the host at 12.0 GB/s, and its siblings at 24.0 GB/s"
  says "4: it copies to its peers at 132.0 GB/s, and its siblings at 396.0 GB/s"
}

@test "one GPU is compared with idle siblings, and the long level runs" {
  node l4x4
  davit-sim set --gpu 3 --pcie-width 4
  run -1 davit validate 3
  says "at 6.0 GB/s, and its siblings at 24.0 GB/s"
  run -0 davit validate --long --seconds 1 0
  run -2 davit validate --seconds soon
}

@test "a kernel that never ends fails at the deadline" {
  node desktop
  setting '[driver]' 'nvml-timeout-seconds = 1'
  davit-sim set --gpu 0 --fault stall
  run -1 davit validate
  says "the computation failed: no answer within"
}

@test "a GPU in use is left alone unless forced" {
  node desktop
  /usr/lib/davit-sim/gpu-load plain=100 hold >/var/holding 3>&- &
  HOLDER=$!
  wait_until grep holding /var/holding
  run -1 davit validate 0
  says "process $HOLDER (gpu-load) uses it"
  run -0 davit validate --force 0
}

@test "NVIDIA's libcuda has every function that it calls, and ptxas assembles its kernels from Maxwell to Blackwell" {
  local name
  while read -r name; do
    grep -q "$name" "$TESTBED/roots/driver-535$LIB/nvidia/current/libcuda.so.1"
  done < <(grep -oP 'F\(\Kcu\w+' "$REPO/src/host/cuda_exercise_abi.h")
  for name in Churn March; do
    sed -n "/k${name}Ptx = /,/^)\"/p" "$REPO/src/nvml/kernels.h" | sed 's/.*R"(//; $d' >/var/tmp/kernel.ptx
    grep -q '^.visible .entry' /var/tmp/kernel.ptx
    for target in 12:{50,70} 13:{80,90,120}; do
      "$CACHE/ptxas-${target%:*}/bin/ptxas" --warning-as-error -arch "sm_${target#*:}" -o /var/tmp/kernel.cubin /var/tmp/kernel.ptx
    done
  done
}
