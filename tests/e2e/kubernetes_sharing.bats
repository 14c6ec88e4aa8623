#!/usr/bin/env bats
# Each way of sharing, with real pods. Later tests build on earlier ones.
#   node1: 8 A100, each pair its own way    node2: 4 L4, with caps, and the kubelet's root where k0s has it
# shellcheck disable=SC2016 # the inner shell or jq expands it
source "$BATS_TEST_DIRNAME/lib.bash"
source "$BATS_TEST_DIRNAME/cluster.bash"

# side_by_side REPLICAS [MPS_RULES]
side_by_side() {
  configure default "
version: v1
flags: {migStrategy: mixed}
sharing:
  timeSlicing:
    failRequestsGreaterThanOne: true
    renameByDefault: true
    resources:
      - {name: nvidia.com/gpu, devices: [2, 3], replicas: $1, interval: long}
      - {name: nvidia.com/mig-1g.10gb, replicas: 2}
  mps: {resources: ${2-[{name: nvidia.com/gpu, rename: nvidia.com/gpu.mps, devices: [4], replicas: 4\}]}}
mig-configs:
  small: [{devices: [6, 7], mig-enabled: true, mig-devices: {1g.10gb: 3, 3g.40gb: 1}}]
  large: [{devices: [6, 7], mig-enabled: true, mig-devices: {7g.80gb: 1}}]"
}

setup_file() {
  "$REPO/scripts/image.sh" >/dev/null
  CONTAINERD=sid "$HERE/cluster-up.sh" 3>&-
  KUBELET_ROOT=/var/lib/k0s/kubelet "$HERE/node-up.sh" 2 3>&-
  equip node1 a100x8
  equip node2 l4x4
  kc create namespace davit
  kc -n davit create configmap configs
  side_by_side 3
  configure caps 'sharing: {memoryCaps: {enabled: true, devices: [0, 1], tenantsPerGPU: 4}}
davit: {excludeGPUs: [3]}'
  kc label node node2 nvidia.com/device-plugin.config=caps
  values --set config.name=configs,probe=true
}

teardown_file() { [[ ${KEEP_CLUSTER:-} ]] || cluster_down; }
teardown() { kc delete pods -A -l test=yes >/dev/null; }

KEPT='del(.metadata.labels.test)'
TOOLS='.spec.volumes += [{name: "sim", hostPath: {path: "'$REPO'/build/lib/davit-sim"}}]
  | c.volumeMounts += [{name: "sim", mountPath: "/sim"}]'

# running WORD...: the filter for a pod whose command is gpu-load with those words
running() { echo "$TOOLS | c.command = (\"/sim/gpu-load $*\" | split(\" \"))"; }
# asking MIB [CORES]
asking() { echo "c.resources.limits += {\"nvidia.com/gpumem\": \"$1\", \"nvidia.com/gpucores\": \"${2:-0}\"}"; }
holds() { kc logs "$1" | grep holding; }
silicon() { sim "$1" status --json | jq -r "[.gpus[].$2] | join(\" \")"; }
silicon_is() { [[ $(silicon "$1" "$2") == "$3" ]]; }
told() { kc get events --field-selector "involvedObject.name=$1" -o 'jsonpath={.items[*].message}' | grep -F -- "$2"; }

replace_agent() {
  kc -n davit delete pod "$(agent_of "$1" .metadata.name)"
  kc -n davit rollout status daemonset/davit-node --timeout 90s
  note_agents
  eventually shows "$1" ', registered'
}

@test "one node has whole, time-sliced, MPS and MIG GPUs side by side, and time-slicing on top of MIG" {
  kc label node node1 nvidia.com/mig.config=small
  eventually labelled node1 nvidia.com/mig.config.state success
  eventually offers node1 12 mig-1g.10gb.shared
  eventually offers node1 3
  offers node1 6 gpu.shared && offers node1 4 gpu.mps && offers node1 2 mig-3g.40gb
  same "$(silicon node1 time_slice), $(silicon node1 compute_mode)" "0 0 3 3 0 0 0 0, 0 0 0 0 3 0 0 0"
  labelled node1 nvidia.com/mps.capable true
  RESOURCE=mig-1g.10gb.shared pod slice node1 1 "$KEPT" && ready slice
  run -0 kc exec slice -- sh -c 'nvidia-smi -L | grep -c MIG-; ls /dev/nvidia-caps | wc -l'
  same "${lines[*]}" "1 2"
  kc exec slice -- davit-probe --min-gpus 1
}

@test "replicas spread, share their GPU's health, and change in number under running pods" {
  RESOURCE=gpu.shared pod first node1 1 && ready first
  RESOURCE=gpu.shared pod second node1 1 && ready second
  same "$({ gpus_in first && gpus_in second; } | sort | xargs)" "2 3"
  RESOURCE=gpu.shared pod greedy node1 2
  eventually told greedy "request 1, as more replicas give no larger share"

  side_by_side 2
  eventually offers node1 4 gpu.shared
  halt node1 kubelet
  resume node1 kubelet
  eventually shows node1 'gpu.shared +4 healthy, 0 unhealthy, registered'
  eventually has_own first 1
  same "$(restarts first) $(restarts second)" "0 0"

  sim node1 set --gpu 3 --fault lost
  box node1 sh -c 'kill -HUP $(pgrep -x davit-node)'
  eventually shows node1 'gpu.shared +2 healthy, 2 unhealthy'
  sim node1 set --gpu 3 --fault none
  box node1 sh -c 'kill -HUP $(pgrep -x davit-node)'
}

@test "MPS clients run together, each with its share and its own /dev/shm, and outlive the agent's pod" {
  RESOURCE=gpu.mps pod one node1 1 "$KEPT | $(running plain=21000 plain=20000 info hold)"
  RESOURCE=gpu.mps pod two node1 1 "$(running hold) | .spec.volumes += [{name: \"shm\", emptyDir: {medium: \"Memory\", sizeLimit: \"5Mi\"}}]
    | c.volumeMounts += [{name: \"shm\", mountPath: \"/dev/shm\"}]"
  eventually holds one
  eventually holds two
  same "$(kc logs one | head -2 | xargs)" "plain=21000: error 2 299 MiB free of 81520, device 81920, 27 multiprocessors"
  kc exec two -- grep '/dev/shm .*size=5120k' /proc/mounts
  same "$(kc exec one -- ls /dev/shm)" ""
  run -1 kc exec two -- env -i /sim/gpu-load
  says "no context: error 46"

  replace_agent node1
  kc exec two -- /sim/gpu-load info | grep "27 multiprocessors"
  same "$(restarts one) $(kc logs one | tail -1)" "0 holding"
}

@test "while the MPS daemon is down its GPU is unhealthy, and the compute mode returns once the last client has gone" {
  local control && control=$(box node1 sh -c 'find /var/lib/davit/drivers -name nvidia-cuda-mps-control')
  kc exec one -- ln -sf /var/victim /mps/nvidia.com/gpu.mps/pipe/nvidia-cuda-mps-control.pid
  box node1 sh -c 'chmod -x "$0"; pkill -9 -x nvidia-cuda-mps' "$control"
  eventually shows node1 'gpu.mps +0 healthy, 4 unhealthy'
  eventually announced node1 SharingFailed "the MPS daemon of GPU 4 does not start"
  box node1 chmod +x "$control"
  eventually shows node1 'gpu.mps +4 healthy'
  box node1 test ! -e /var/victim

  side_by_side 2 "[{name: nvidia.com/gpu, rename: nvidia.com/gpu.mps, devices: [4], replicas: 8}]"
  eventually shows node1 'gpu.mps +0 healthy, 8 unhealthy'
  side_by_side 2 "[]"
  eventually announced node1 SharingWaits "GPU 4 takes no new pod while pod default/one has it"
  shows node1 'nvidia.com/gpu +3 healthy, 1 unhealthy'
  kc delete pod one
  eventually shows node1 'nvidia.com/gpu +4 healthy'
  silicon_is node1 compute_mode "0 0 0 0 0 0 0 0"
  run -1 box node1 pgrep -r S -x nvidia-cuda-mps
}

@test "a MIG layout that a pod blocks says so and follows once it has gone, and comes back after a reboot" {
  kc label --overwrite node node1 nvidia.com/mig.config=large
  eventually labelled node1 nvidia.com/mig.config.state failed
  eventually announced node1 MigBlocked "while pod default/slice uses 1g.10gb"
  silicon_is node1 mig_count "0 0 0 0 0 0 4 4"
  kc delete pod slice
  eventually labelled node1 nvidia.com/mig.config.state success
  eventually offers node1 2 mig-7g.80gb
  sim node1 reboot --shift-minors
  eventually silicon_is node1 mig_count "0 0 0 0 0 0 1 1"
  eventually silicon_is node1 time_slice "0 0 3 3 0 0 0 0"
}

@test "under the strategy single, a stock layout gives MIG devices as nvidia.com/gpu" {
  configure default 'flags: {migStrategy: single}'
  kc label --overwrite node node1 nvidia.com/mig.config=all-2g.20gb
  eventually offers node1 24
  labelled node1 nvidia.com/gpu.product NVIDIA-A100-SXM4-80GB-MIG-2g.20gb
  pod single node1 1 && ready single
  kc exec single -- nvidia-smi -L | grep "MIG 2g.20gb"
  silicon_is node1 time_slice "0 0 0 0 0 0 0 0"
}

@test "capped pods are packed onto GPUs, and one that fits only in total waits, with an event, until there is room" {
  eventually offers node2 67902 gpumem # the GPU without caps is charged too
  same "$(kc get node node2 -o 'jsonpath={.status.allocatable.davit\.dev/capped-mib}')" 45268
  pod big node2 1 "$KEPT | $(asking 15000 30) | $(running plain=15000 plain=14000 info hold)" && ready big
  pod other node2 1 "$(asking 15000) | .spec.initContainers = [c | .name = \"init\" | .command = [\"nvidia-smi\"]]"
  pod whole node2 1
  ready other whole
  same "$(gpus_in big) $(gpus_in other) $(gpus_in whole)" "0 1 2"
  same "$(kc logs big | head -2 | xargs)" "plain=15000: error 2 794 MiB free of 15000, device 15000, 58 multiprocessors"
  same "$(kc exec big -- cat /usr/lib/davit-driver/limit/caps | cut -d' ' -f3)" 30
  kc exec whole -- test ! -e /etc/ld.so.preload

  replace_agent node2
  pod waiting node2 1 "$(asking 10000) | c.env = [{name: \"CUDA_DEVICE_MEMORY_LIMIT\", value: \"20g\"}]"
  eventually told waiting "waiting for a single GPU with 10000 MiB free; the GPUs here have 7634 MiB and 70%, 7634 MiB and 100% left"
  same "$(kc get pod waiting -o 'jsonpath={.status.phase}')" Pending
  kc delete pod other
  ready waiting
  same "$(gpus_in waiting) $(kc exec waiting -- nvidia-smi --query-gpu=memory.total)" "1 10000"
  restart_container waiting
  same "$(gpus_in waiting)" 1
}

@test "a tenant that gets round the library is reported, and if so configured ended" {
  # The cap is not a boundary: a tenant can run its program without the library.
  pod cheat node2 1 "$(asking 1000) | $TOOLS | c.securityContext.capabilities.add = [\"SYS_ADMIN\"] | .spec.restartPolicy = \"Never\"
    | c.command = [\"sh\", \"-c\", \"umount /etc/ld.so.preload; /sim/gpu-load plain=3000 hold; echo ended; sleep 600\"]"
  eventually told cheat "over its cap of 1000 MiB; raise the cap"
  same "$(kc logs cheat | tail -1)" holding
  configure caps 'sharing: {memoryCaps: {enabled: true, devices: [0, 1], endOffenders: true}}'
  ended() { kc logs cheat | grep ended; }
  eventually ended
  same "$(restarts big) $(kc logs big | tail -1)" "0 holding"
}

@test "with caps, an agent may change the GPU amounts in its own node's status, and nothing else there" {
  local token
  token=$(kc -n davit create token davit-node --bound-object-kind Pod --bound-object-name "$(agent_of node2 .metadata.name)")
  same "$(patch_node_as "$token" node2/status '{"status": {"capacity": {"nvidia.com/gpumem": "1"}}}')" 200
  patch_node_as "$token" node1/status '{"status": {"capacity": {"nvidia.com/gpumem": "1"}}}' | grep "only the node that it runs on"
  patch_node_as "$token" node2/status '{"status": {"allocatable": {"cpu": "64"}}}' | grep "only GPU amounts"
  patch_node_as "$token" node2/status '{"status": {"addresses": []}}' | grep "only GPU amounts"
}

@test "a running init container keeps its GPUs when time-slicing is turned on" {
  kc delete pod big
  configure caps 'version: v1'
  eventually offers node2 4
  pod preparing node2 3 '.spec.initContainers = [c | .name = "init"] | c.resources = {}'
  eventually kc exec preparing -c init -- true
  configure caps 'sharing: {timeSlicing: {replicas: 2}}'
  eventually announced node2 SharingWaits "takes no new pod while pod default/preparing has it as a whole"
  eventually shows node2 'nvidia.com/gpu +2 healthy, 6 unhealthy'
  page node2 /metrics | grep 'davit_container_gpu_info.*container="init"'
  kc delete pod preparing
  eventually offers node2 8
}

@test "a vGPU with no licence is unhealthy, and a host offers vGPUs and vfio GPUs as KubeVirt expects" {
  configure caps 'version: v1'
  eventually offers node2 0 gpucores
  sim node2 set --gpu 0 --guest unlicensed
  sim node2 set --gpu 1 --mediated 2
  sim node2 set --gpu 2 --sr-iov 2
  sim node2 set --gpu 3 --binding vfio-pci
  box node2 rm -f /usr/share/{misc,hwdata}/pci.ids
  kc label node node2 nvidia.com/gpu.workload.config=vm-vgpu
  eventually announced node2 DriverProblem "vGPU 0 has no licence"
  eventually offers node2 2
  same "$(label node2 nvidia.com/vgpu.host-driver-version) $(label node2 davit.dev/vgpu-licensed)" "550.163.02 false"

  eventually offers node2 1 27b8
  RESOURCE=GRID_L4-1Q pod launcher node2 2 'c.resources.limits += {"nvidia.com/NVIDIA_L4-4C": "1", "nvidia.com/27b8": "1"}'
  ready launcher
  run -0 kc exec launcher -- sh -c 'tr "\0" "\n" </proc/1/environ; ls /dev/vfio | wc -l; tryopen /dev/vfio/48'
  says "MDEV_PCI_RESOURCE_NVIDIA_COM_GRID_L4-1Q=00000001-0000-4000-8000-00000000000"
  says "PCI_RESOURCE_NVIDIA_COM_NVIDIA_L4-4C=0000:98:00."
  says "PCI_RESOURCE_NVIDIA_COM_27B8=0000:ca:00.0"
  same "${lines[*]: -2}" "5 /dev/vfio/48: ENXIO"

  sim node2 set --gpu 0 --guest licensed
  box node2 sh -c 'kill -HUP $(pgrep -x davit-node)'
  eventually labelled node2 davit.dev/vgpu-licensed true
}
