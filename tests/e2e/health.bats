#!/usr/bin/env bats
# Verdicts on a host without Kubernetes: by the commands alone, and by a running agent.
# shellcheck disable=SC2016 # the inner shell or jq expands it
source "$BATS_TEST_DIRNAME/lib.bash"

LOAD=/usr/lib/davit-sim/gpu-load FILE=/var/health.yaml

teardown() {
  stop_agent
  [[ ! ${HOLDER:-} ]] || kill "$HOLDER" || true
}

fault() { davit-sim set --gpu "$@"; }
health() { davit health --json 2>/dev/null || true; }
# verdicts: each as INDEX:SIGNAL:ACTION
verdicts() { health | jq -r '[.gpus[] | .index as $i | .verdicts[] | "\($i):\(.signal):\(.action)"] | sort | join(" ")'; }
verdicts_are() { same "$(verdicts)" "$*"; }
becomes() { wait_until verdicts_are "$@" || verdicts_are "$@"; }
xids_are() { same "$(health | jq -c ".gpus[$1].xids")" "$2"; }
policy() { echo "davit: {health: {$1}}" >$FILE; }

is_watched() { health | jq -e .watched; }
monitors() { pgrep -f '^[^ ]*davit-nvml monitor'; }
agent() {
  policy "interval: 1s, sustainFor: 1s, clearAfter: 1s"
  NODE_NAME=box davit-node --config-file $FILE --port 9400 </dev/null >>/var/log/agent.log 2>&1 3>&- &
  AGENT=$!
  wait_until monitors
  wait_until is_watched
}
stop_agent() {
  [[ ${AGENT:-} ]] || return 0
  kill -9 "$AGENT" && { wait "$AGENT" || true; }
  AGENT=
}
offered() { curl -s localhost:9400 | grep "$1 healthy, $2 unhealthy"; }

@test "each signal leads to its verdict, with a cause and a next step" {
  node h100x8
  run -0 davit health
  fault 0 --xid 31
  fault 1 --xid 119
  fault 2 --uncorrected-errors 1
  fault 3 --remap pending
  fault 4 --remap failed
  fault 5 --fault lost
  fault 6 --corrected-errors 1500 --nvlink-errors 1500 --pcie-replays 1900
  fault 7 --recovery reboot
  verdicts_are 1:xid-119:needs-reset 2:ecc-uncorrectable:needs-reset 3:remap-pending:needs-reset 4:remap-failed:needs-person \
    5:gpu-lost:needs-reboot 6:{ecc-rate,nvlink-errors,pcie-replays}:degraded 7:driver-asks-reboot:needs-reboot
  xids_are 0 '{"31":1}'
  run -1 davit health
  says "GPU 1: Xid 119, the GSP firmware timed out"
  says "davit reset $(uuid_of 1)"

  davit-sim reboot
  verdicts_are 4:remap-failed:needs-person
}

@test "an older GPU's retired pages count, and a fault in a MIG instance reaches it alone while it lasts" {
  node mixed
  fault 2 --remap pending
  local mig && mig=$(davit gpus --json | jq -c '.gpus[1].mig_devices[1]')
  fault 1 --xid 48 --gpu-instance "$(jq .gpu_instance <<<"$mig")" --uncorrected-errors 1
  verdicts_are 1:{ecc-uncorrectable,xid-48}:needs-reset 2:retirement-pending:needs-reset
  same "$(health | jq -c '[.gpus[1].verdicts[].device] | unique')" "$(jq -c '[.uuid]' <<<"$mig")"
  davit-sim set --gpu 1 --mig 7g.80gb
  same "$(health | jq -r '.gpus[1].verdicts[].device' | sort -u)" "$(uuid_of 1)"
  fault 2 --remap failed
  [[ $(verdicts) == *2:retirement-full:needs-person* ]]
}

@test "a fabric that is not ready takes every GPU out, as NVML or only CUDA tells" {
  for profile in h100x8 a100x8; do
    node $profile
    davit-sim set --fabric-manager stopped
    verdicts_are {0..7}:fabric-not-ready:needs-person
  done
}

@test "the policy can be overridden, also for a verdict that stands, and a wrong one is refused" {
  node l4x4
  fault 0 --xid 48
  fault 1 --xid 777
  verdicts_are 0:xid-48:needs-reset 1:xid-777:degraded
  policy 'policy: {48: ignore, XID 777: Needs Reboot}'
  run -1 davit health --config-file $FILE
  verdicts_are 1:xid-777:needs-reboot
  same "$(davit health policy --json | jq -r '.["xid-48"].action')" ignore
  policy 'policy: {remap-pendng: ignore}'
  run -2 davit health --config-file $FILE
  says 'did you mean "remap-pending"'
  run -2 davit health clear 9
}

@test "a reset returns a GPU, one that keeps failing stays out, and only a person clears that" {
  node l4x4
  for _ in 1 2; do
    fault 1 --xid 95
    verdicts_are 1:xid-95:needs-reset
    run -0 davit reset --no-validate 1
    verdicts_are
  done
  fault 1 --xid 95
  verdicts_are 1:keeps-failing:needs-person 1:xid-95:needs-reset
  run -1 davit reset --no-validate 1
  says "GPU 1 stays out: it has failed 3 times"
  run -0 davit health clear 1
  verdicts_are
  same "$(davit-sim status --json | jq -c '[.gpus[].resets]')" "[0,3,0,0]"
}

@test "a fault that survives the reset fails validation, and a lost GPU is not reset" {
  node l4x4
  fault 2 --fault bad-memory --survives reset
  run -1 davit reset 2
  says "GPU 2 stays out: after a reset, the memory test failed"
  fault 3 --fault lost
  run -1 davit reset 3
  says "reboot the host"
  verdicts_are 2:validation-failed:needs-person 3:gpu-lost:needs-reboot
}

@test "after a reset, a GPU in MIG mode with no instance is tested on one that is removed again" {
  node a100x8
  davit mig apply all-enabled
  fault 2 --fault bad-memory --survives reset
  run -1 davit reset 1 2
  says "GPU 2 stays out: after a reset, on MIG-"
  verdicts_are 2:validation-failed:needs-person
  same "$(davit gpus --json | jq -c '[.gpus[].mig_devices[]?]')" "[]"
}

@test "a reset names what holds the GPU, and leaves no verdict of its own" {
  node l4x4
  $LOAD plain=100 hold >/var/holding 3>&- &
  HOLDER=$!
  wait_until grep holding /var/holding
  run -1 davit reset 0
  says "held by process $HOLDER (gpu-load)"
  verdicts_are
}

@test "a reset reaches a driver container's persistence daemon, and names nvidia_drm" {
  local root=/run/nvidia/driver
  node l4x4
  davit-sim install 550.163.01 --layout ubuntu --into $root
  mount -t tmpfs modules /sys/module
  mkdir -p $root/run/nvidia-persistenced /sys/module/nvidia_drm
  printf '#!/bin/sh\ncat /run/nvidia-persistenced/socket; exit 1\n' >$root/usr/bin/nvidia-smi
  echo "In use, says the container's daemon" >$root/run/nvidia-persistenced/socket
  run davit reset 0
  rm -r /run/nvidia && umount /sys/module
  says "In use, says the container's daemon"
  says "rmmod nvidia_drm"
}

@test "GPUs from before Ampere that NVLink joins are reset together" {
  cat >/var/volta.yaml <<'Y'
version: 1
driver: 535.261.03
gpus:
  - {name: Tesla V100, compute-capability: 7.0, pci: "pci0000:10/0000:11:00.0", nvlinks: 2, nvlink-peer: 1}
  - {name: Tesla V100, compute-capability: 7.0, pci: "pci0000:10/0000:12:00.0", nvlinks: 2, nvlink-peer: 0}
Y
  node /var/volta.yaml
  run -1 davit reset 1
  says "run: davit reset 0 1"
  run -0 davit reset --no-validate 0 1
}

@test "a GPU is lost if any one query says so, and the GPUs beside a lost one are still judged" {
  node h100x8
  fault 0 --fault lost
  fault 1 --failing power
  fault 2 --failing ecc
  fault 3 --failing memory,temperature
  fault 4 --failing fan --failing-with unknown-error
  fault 5 --remap pending
  verdicts_are {0..3}:gpu-lost:needs-reboot 5:remap-pending:needs-reset
  run -0 davit reset --no-validate 5
}

@test "worn parts, the fabric's health and the driver's other recovery actions are judged" {
  node h100x8 --driver 580.65.06
  verdicts_are
  fault 0 --wear sram-threshold
  fault 1 --wear channel-repair
  fault 2 --wear unrepairable
  fault 3 --fabric route-unhealthy
  fault 4 --fabric limited
  fault 5 --recovery drain-p2p
  fault 6 --recovery imex
  fault 7 --nvlink-recoveries 1 --pcie-replays 1800
  verdicts_are 0:sram-threshold:needs-person 1:repair-pending:needs-reset 2:memory-unrepairable:needs-person \
    3:fabric-unhealthy:needs-person 4:fabric-degraded:degraded 5:driver-drains-p2p:degraded 6:imex-needs-recovery:degraded \
    7:nvlink-recovery:degraded
  node h100x8 # its driver has the older form of the query
  fault 3 --fabric misconfigured
  verdicts_are 3:fabric-unhealthy:needs-person
}

@test "lanes are missed only under load, and only if the slot has them; links beyond the eighteenth count" {
  cat >/var/slots.yaml <<'Y'
version: 1
driver: 580.65.06
gpus:
  - &narrow {name: NVIDIA L4, compute-capability: 8.9, memory-mib: 23034, pci: "pci0000:10/0000:10:01.0/0000:11:00.0",
             pcie-lanes: 8, slot-lanes: 16}
  - &busy {<<: *narrow, pci: "pci0000:20/0000:20:01.0/0000:21:00.0", readings: {gpu-percent: 90, performance-state: 0}}
  - {<<: *busy, pci: "pci0000:30/0000:30:01.0/0000:31:00.0", slot-lanes: 8}
  - {<<: *busy, pci: "pci0000:40/0000:40:01.0/0000:41:00.0", virtualization: pass-through}
  - {name: Next, compute-capability: 10.0, pci: "pci0000:50/0000:51:00.0", nvlinks: 36}
Y
  node /var/slots.yaml
  policy "sustainFor: 1s"
  davit health --config-file $FILE
  fault 4 --nvlink-recoveries 1
  becomes 1:pcie-narrow:degraded 4:nvlink-recovery:degraded
}

@test "memory that a process outside the pid namespace holds is no leak, and its GPU is not taken for idle" {
  node l4x4
  $LOAD plain=2000 hold >/var/holding 3>&- &
  HOLDER=$!
  wait_until grep holding /var/holding
  run unshare --pid --fork davit health --json
  same "$(jq -c '[.gpus[0] | .state, .suspected[]]' <<<"$output")" '["healthy"]'
  run -1 unshare --pid --fork davit validate 0
  says "a process outside this pid namespace"
}

@test "a refusal to reset that is not about use is passed on as it is" {
  node l4x4
  fault 0 --fault primary
  $LOAD plain=100 hold >/var/holding 3>&- &
  HOLDER=$!
  wait_until grep holding /var/holding
  run -1 davit reset 0
  says "is the primary GPU"
  never_says "held by"
}

@test "NVML may take longer to start the more GPUs there are, and doctor names persistence mode" {
  node h100x8
  setting 'driver.nvml-timeout-seconds = 1'
  for gpu in 0 1; do davit-sim set --gpu $gpu --persistence off; done
  run davit doctor
  says "persistence mode is off on 2 GPUs"
  davit-sim set --init-delay-ms 3300
  same "$(davit gpus --json | jq -c '[.gpus[].compute_capability] | unique')" '["9.0"]'
}

@test "an agent lets a laptop's idle GPU sleep, and watches it again when it wakes" {
  cat >/var/laptop.yaml <<'Y'
version: 1
driver: 570.133.07
gpus: [{name: GeForce RTX 4060 Laptop GPU, brand: GeForce, compute-capability: 8.9, memory-mib: 8188, pci: "pci0000:00/0000:01:00.0", runtime-pm: true}]
Y
  metric() { curl -s localhost:9400/metrics | grep "^$1"; }
  node /var/laptop.yaml
  agent
  wait_until davit-sim set --gpu 0 --power asleep
  wait_until metric 'davit_gpu_asleep{.* 1$'
  local inits && inits=$(nvml_inits)
  sleep 2
  same "$(nvml_inits)" "$inits"
  metric 'davit_gpu_health{.*"healthy".* 0$'
  $LOAD plain=500 hold >/var/holding 3>&- &
  HOLDER=$!
  davit-sim set --gpu 0 --power awake
  wait_until metric DCGM_FI_DEV_GPU_TEMP
}

@test "an agent counts each Xid once, wherever it hears of it, and after a restart replays none" {
  node l4x4
  agent
  fault 0 --xid 13
  fault 0 --xid 13 --only log
  fault 0 --xid 43 --only nvml
  fault 1 --xid 48
  wait_until offered 3 1
  wait_until xids_are 0 '{"13":2,"43":1}'
  davit health clear 1
  wait_until offered 4 0
  fault 2 --xid 62
  becomes 2:xid-62:needs-reset

  stop_agent
  fault 3 --xid 120
  agent
  becomes 2:xid-62:needs-reset 3:xid-120:needs-reset
  xids_are 0 '{"13":2,"43":1}'
  xids_are 1 '{"48":1}'
}

@test "passing conditions degrade a GPU once they last, and clear by themselves" {
  node h100x8
  agent
  wait_until grep '"most_pcie_lanes": *16' /var/lib/davit/health/verdicts.json
  fault 0 --throttle thermal
  fault 1 --throttle power-brake
  fault 2 --throttle power-cap
  fault 3 --pcie-width 4
  fault 4 --nvlinks-down 2
  fault 5 --leak-mib 4096 # the box has a pid namespace of its own, so its owner may be outside
  becomes 0:thermal-throttle:degraded 1:power-brake:degraded 3:pcie-narrow:degraded 4:nvlink-down:degraded
  run -0 davit health
  says "4 of 16 lanes"
  says "NVLinks are down: 2 of 18"
  offered 8 0
  for gpu in 0 1 3 4 5; do fault $gpu --throttle none --pcie-width 16 --nvlinks-down 0 --leak-mib 0; done
  becomes
}

@test "a process that outlives its container is named by its pid, and one in a running container is not" {
  node l4x4
  agent
  docker run -d --rm --name job --network none --runtime nvidia -e NVIDIA_VISIBLE_DEVICES=1 -v $LOAD:/load localhost/busybox:1 /load plain=100 hold
  wait_until sh -c 'docker logs job | grep holding'
  local cgroup && cgroup=/sys/fs/cgroup/pids/docker/$(printf 'a%.0s' {1..64})
  mkdir -p "$cgroup"
  setsid -f sh -c 'echo $$ >/var/orphan; for file in /sys/fs/cgroup/pids/docker/aaaa*/cgroup.procs; do echo $$ >$file; done; exec $0 plain=100 hold' $LOAD &>/dev/null 3>&-
  becomes 0:orphan-process:degraded
  HOLDER=$(</var/orphan)
  run -0 davit health
  says "process $HOLDER (gpu-load)"
  docker rm -f job
  kill "$HOLDER"
  wait_until rmdir "$cgroup"
}

@test "a GPU that hangs or crashes NVML silences no other, and a monitor that dies is replaced" {
  node l4x4
  setting '[driver]' 'nvml-timeout-seconds = 1'
  agent
  fault 0 --fault hang
  fault 1 --fault crash
  wait_until offered 2 2
  fault 2 --recovery reset
  wait_until offered 1 3
  verdicts_are 0:nvml-hang:needs-reboot 1:nvml-error:needs-reboot 2:driver-asks-reset:needs-reset
  fault 0 --fault none
  wait_until sh -c 'kill -9 "$(pgrep -P "$0" -f "davit-nvml monitor")"' "$AGENT"
  fault 3 --remap pending
  becomes 1:nvml-error:needs-reboot 2:driver-asks-reset:needs-reset 3:remap-pending:needs-reset
}

@test "an agent lets go of the driver for a reset, a MIG mode and an unload, and takes it up again" {
  node a100x8
  agent
  wait_until sh -c '! nvidia-smi --gpu-reset -i 7'
  run -1 davit-sim unload --if-unused

  echo "{version: v1, mig-configs: {mine: [{devices: [0], mig-enabled: true, mig-devices: {3g.40gb: 1, 1g.10gb: 1}}]}}" >/var/mig.yaml
  davit mig apply -f /var/mig.yaml
  run -0 davit reset 0
  same "$(davit gpus --json | jq -c '[.gpus[0].mig_devices[].profile] | sort')" '["1g.10gb","3g.40gb"]'

  davit health pause -- sh -c 'davit-sim unload --if-unused && davit-sim reload'
  wait_until monitors
  fault 4 --remap pending
  becomes 4:remap-pending:needs-reset
}

@test "an agent that samples a MIG instance lets go of it for its removal" {
  node h100x8
  davit mig apply all-1g.10gb
  agent
  wait_until sh -c 'curl -s localhost:9400/metrics | grep "^DCGM_FI_PROF_GR_ENGINE_ACTIVE.*1g.10gb"'
  run -0 davit mig apply all-3g.40gb
  same "$(davit gpus --json | jq -c '[.gpus[].mig_devices[].profile] | unique')" '["3g.40gb"]'
}
