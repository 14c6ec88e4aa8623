#!/usr/bin/env bats
# Machines replayed from `nvidia-smi -q -x`.
# shellcheck disable=SC2016 # jq expands it
source "$BATS_TEST_DIRNAME/lib.bash"
source "$BATS_TEST_DIRNAME/metrics.bash"

T4=$BATS_TEST_DIRNAME/captures/cloud-t4.xml GB200=$BATS_TEST_DIRNAME/captures/rack-gb200.xml FILE=/var/capture.xml

teardown() { stop_agent; }

# agent [FLAG...]: a node's, which has labels, though with no kubelet it is never ready
agent() {
  rm -f /var/labels
  NODE_NAME=box davit-node --port 9400 --output-file /var/labels "$@" </dev/null &>/var/log/agent.log 3>&- &
  echo $! >/run/agent.pid
  wait_until test -s /var/labels
  soon series DCGM_FI_DEV_GPU_TEMP
}

# edited CAPTURE ELEMENT=TEXT...: writes it to FILE, with that text in the first element of each name
edited() {
  local pair
  cp "$1" $FILE
  for pair in "${@:2}"; do
    grep -q "<${pair%%=*}>" $FILE || { echo "no such element: $pair" && return 1; }
    sed -i "0,/<${pair%%=*}>[^<]*/s||<${pair%%=*}>${pair#*=}|" $FILE
  done
}
# judged: each GPU's state, and the signals that count or will if they last
judged() { { davit health --json || true; } | jq -r '[.gpus[] | [.state, ([.verdicts[].signal, .suspected[]] | unique[])] | join(":")] | join(" ")'; }
# replays CAPTURE JUDGEMENT ELEMENT=TEXT...
replays() { edited "$1" "${@:3}" && node $FILE && same "$(judged)" "$2"; }
gpu() { davit gpus --json | jq -c ".gpus[0] | $1"; }
# figures NAME=VALUE...: of dcgm-exporter's metrics
figures() { local pair && for pair; do reads "${pair#*=}" "${pair#*=}" "DCGM_FI_DEV_${pair%=*}" || { echo "not $pair" && return 1; }; done; }
labelled() { local pair && for pair; do grep -qx "nvidia.com/$pair" /var/labels || { echo "no $pair" && cat /var/labels && return 1; }; done; }

@test "a busy T4 of driver 535 comes up with its figures, and is healthy on half of its lanes" {
  node "$T4"
  same "$(gpu '[.name, .uuid, .pci_bus_id, .minor, .compute_capability, .memory_bytes / 1048576, .persistence_mode, .mig_enabled]')" \
    '["Tesla T4","GPU-7a1c55e0-3b92-4d6f-8e21-90c4f7d2b6a3","a3f1:00:1e.0",2,"7.5",15360,false,null]'
  same "$(judged)" healthy
  printf 'DCGM_FI_DEV_%s, gauge, x\n' FB_{USED,FREE,RESERVED} GPU_{TEMP,UTIL} MEMORY_TEMP POWER_USAGE SM_CLOCK DEC_UTIL \
    PCIE_REPLAY_COUNTER ECC_SBE_{VOL,AGG}_TOTAL RETIRED_DBE >/var/counters.csv
  agent --collectors /var/counters.csv
  figures FB_USED=9120 FB_FREE=5810 FB_RESERVED=431 GPU_TEMP=64 GPU_UTIL=87 POWER_USAGE=68.25 SM_CLOCK=1245 DEC_UTIL=11 \
    PCIE_REPLAY_COUNTER=7 ECC_SBE_VOL_TOTAL=2 ECC_SBE_AGG_TOTAL=9 RETIRED_DBE=1
  lacks DCGM_FI_DEV_MEMORY_TEMP
  labelled gpu.product=Tesla-T4 gpu.memory=15360 gpu.family=turing cuda.driver-version.full=535.183.01 mig.capable=false
}

@test "a GB200 of driver 595 comes up in its clique" {
  node "$GB200"
  same "$(judged)" healthy
  agent
  figures MEMORY_TEMP=31 POWER_USAGE=171.5 CORRECTABLE_REMAPPED_ROWS=3 UNCORRECTABLE_REMAPPED_ROWS=1
  labelled gpu.clique=5e0b7c42-91af-4d08-a3c6-7f2d14e8b950.32766 gpu.compute.major=10 gpu.mode=compute mig.capable=true
}

@test "each fault in a capture is replayed" {
  replays "$T4" needs-reset:driver-asks-reset reset_required=Yes
  replays "$T4" needs-reset:ecc-uncorrectable:retirement-pending dram_uncorrectable=1 pending_retirement=Yes
  replays "$T4" needs-person:retirement-full retired_count=59
  replays "$T4" healthy:thermal-throttle clocks_throttle_reason_hw_thermal_slowdown=Active
  replays "$GB200" needs-person:remap-failed:remap-pending remapped_row_{pending,failure}=Yes
  replays "$GB200" needs-reset:ecc-uncorrectable:repair-pending sram_uncorrectable_parity=2 tpc_repair_pending=Yes
  replays "$GB200" needs-person:memory-unrepairable:sram-threshold {unrepairable_memory,sram_threshold_exceeded}=Yes
  replays "$GB200" needs-reboot:driver-asks-reboot gpu_recovery_action=Reboot
  replays "$GB200" needs-reset:driver-asks-reset "gpu_recovery_action=Drain and Reset"
  replays "$GB200" degraded:driver-drains-p2p:fabric-degraded "gpu_recovery_action=Drain P2P" bandwidth=Degraded
  replays "$GB200" needs-person:fabric-not-ready "state=In Progress" status=N/A
  replays "$GB200" needs-person:fabric-unhealthy summary=Unhealthy
  replays "$GB200" needs-reboot:gpu-lost "average_power_draw=GPU is lost"
  replays "$GB200" needs-reset:driver-asks-reset "gpu_temp=GPU requires reset"
  replays "$GB200" unknown:nvml-error {gpu_temp,sm_clock}="Unknown Error"
}

@test "the capture in a support bundle replays the node, with its MIG devices and its faults" {
  node a100x8
  echo '{version: v1, mig-configs: {mine: [{devices: [1], mig-enabled: true, mig-devices: {1c.3g.40gb: 2, 1g.20gb: 1, 1g.10gb+me: 1}}]}}' >/var/mig.yaml
  davit mig apply -f /var/mig.yaml
  davit-sim set --gpu 2 --remap pending
  davit-sim set --gpu 4 --failing all
  davit-sim set --gpu 6 --fault lost
  local facts='[.driver.version, (.gpus[] | [.name, .pci_bus_id, .minor, .problem, (.mig_devices[] | .profile, .gpu_instance, .memory_bytes)])]'
  local before && before=$(davit gpus --json | jq -c "$facts")
  run davit doctor --bundle /var/support.tar.gz
  tar -xzOf /var/support.tar.gz davit-doctor/nvidia-smi.xml >$FILE
  node $FILE
  same "$(davit gpus --json | jq -c "$facts")" "$before"
  same "$(judged)" "healthy healthy needs-reset:remap-pending healthy needs-reboot:gpu-lost healthy needs-reboot:gpu-lost healthy"
}

@test "a capture from a container with a MIG device, which may not see the whole GPU's memory, has that device" {
  node h100x8
  davit-sim set --gpu 0 --mig 3g.40gb
  davit refresh # makes the nodes by which nvidia-smi sees the device
  nvidia-smi -q -x | sed 's/<total>81559 MiB/<total>Insufficient Permissions/' >$FILE
  run -0 node $FILE
  says "the size in its name is taken"
  same "$(gpu '[.memory_bytes / 1048576, .mig_devices[].profile]')" '[81920,"3g.40gb"]'
}

@test "a capture's work holds its GPU until it is ended, and the bundle names no process" {
  node "$T4"
  run -1 davit reset 0
  says "process 1 "
  davit doctor --bundle - | tar -xzO davit-doctor/nvidia-smi.xml | grep -F '<process_name>[removed]</process_name>'
  davit-sim set --gpu 0 --vacate
  davit reset --no-validate 0
}

@test "a capture may be scrubbed, saved by Windows, or pasted with its prompt" {
  edited "$T4" {uuid,pci_device_id}="[REDACTED]" minor_number=N/A
  { echo '$ nvidia-smi -q -x' && cat $FILE; } | sed 's/$/\r/' >/var/pasted.txt
  run -0 node /var/pasted.txt
  says "has no UUID of its own"
  same "$(gpu '[.minor, .compute_capability]')" '[0,"7.5"]'
  iconv -t UTF-16 "$T4" >$FILE
  node $FILE
  same "$(gpu .memory_bytes)" $((15360 * MIB))
}

@test "a capture that nvidia-smi broke off at a lost GPU has that GPU too" {
  { sed '$d' "$T4" && echo "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error"; } >$FILE
  node $FILE
  same "$(judged)" "needs-reboot:gpu-lost healthy"
}

@test "a capture that cannot be read is refused with the reason, and leaves the node as it was" {
  refused() { run -2 davit-sim up $FILE && says "$1"; }
  node l4x4
  head -n 40 "$T4" >$FILE
  refused "cut short at line 40"
  edited "$T4" "total=15,360 MiB"
  refused 'has "15,360 MiB" for total'
  edited "$T4" "total=15 GiB"
  refused 'such as: 16 MiB'
  edited "$T4" product_architecture=Next pci_device_id=7F0010DE
  refused "does not tell its model"
  printf '==============NVSMI LOG==============\n' >$FILE
  refused "nvidia-smi -q -x"
  : >$FILE
  refused "is empty"
  same "$(gpu .name)" '"NVIDIA L4"'
}
