#!/usr/bin/env bats
# davit mig on a simulated driver, with real containers.
source "$BATS_TEST_DIRNAME/lib.bash"

LOAD=/usr/lib/davit-sim/gpu-load FILE=/var/mig.yaml

setup() { node a100x8; }
teardown() { docker rm -f job &>/dev/null || true; }

# layout INDEX: each instance as PROFILE@START
layout() { davit mig show --json | jq -r ".gpus[$1] | if .mig_enabled then [.instances[] | \"\(.profile)@\(.start)\"] | join(\" \") else \"off\" end"; }

# apply DEVICES COUNTS [FLAG...]
apply() {
  echo "{version: v1, mig-configs: {mine: [{devices: $1, mig-enabled: true, mig-devices: {$2}}]}}" >$FILE
  davit mig apply -f $FILE "${@:3}"
}

@test "a file of mig-parted's is applied, a second run changes nothing, and export gives it back" {
  cat >$FILE <<'Y'
version: v1
mig-configs:
  other: [{devices: all, mig-enabled: false}]
  mine:
    - devices: [0, 1]
      device-filter: "0x20B210DE"
      mig-enabled: true
      mig-devices: {"3g.40gb": 1, "2g.20gb": 1, "1g.10gb": 2}
    - devices: [2]
      mig-enabled: true
      mig-devices: {"1c.4g.40gb": 2, "2c.4g.40gb": 1, "1g.10gb+me": 1}
Y
  run -0 davit mig apply -f $FILE -c mine
  says "GPU 1: MIG off -> 2 x 1g.10gb, 2g.20gb, 3g.40gb"
  # Placed in the order given, or each at the first free slice, these would not fit.
  same "$(layout 0)" "2g.20gb@0 1g.10gb@2 1g.10gb@3 3g.40gb@4"
  same "$(davit gpus --json | jq -r '[.gpus[2].mig_devices[].profile] | sort | join(" ")')" "1c.4g.40gb 1c.4g.40gb 1g.10gb+me 2c.4g.40gb"
  same "$(davit mig apply -f $FILE mine)" "nothing to change"
  davit mig export >/var/exported.yaml
  davit mig apply all-disabled
  same "$(layout 0)" off
  davit mig apply -f - </var/exported.yaml
  same "$(davit mig apply -f $FILE mine)" "nothing to change"
}

@test "Docker gives a new MIG device only its own capability nodes, by --gpus and by CDI" {
  apply "[3]" "1c.3g.40gb: 3"
  for way in "--gpus device=3:1" "--device nvidia.com/gpu=3:1"; do
    # shellcheck disable=SC2086 # a flag and its value
    run -0 docker run --rm --network none $way localhost/busybox:1 sh -c 'nvidia-smi -L; ls /dev/nvidia-caps | wc -l'
    same "$(grep -c 'MIG 1c.3g.40gb' <<<"$output") ${lines[-1]}" "1 2"
  done
}

@test "an instance in use stays while the rest change, and what cannot be done names the process" {
  apply "[0]" "1g.10gb: 7"
  docker run -d --name job --network none -v $LOAD:/load --gpus device=0:2 localhost/busybox:1 /load hold
  wait_until sh -c 'docker logs job | grep holding'
  apply "[0]" "1g.10gb: 1, 3g.40gb: 1, 2g.20gb: 1"
  same "$(layout 0)" "2g.20gb@0 1g.10gb@2 3g.40gb@4"
  run -1 apply "[0, 1]" "4g.40gb: 1"
  says "GPU 0 cannot become 4g.40gb while the container of process $(docker inspect -f '{{.State.Pid}}' job) (load) uses 1g.10gb"
  run -1 davit mig apply all-disabled
  says "MIG cannot be turned off on GPU 0 while"
  same "$(layout 1) $(docker inspect -f '{{.State.Running}}' job)" "off true"
}

@test "a process on the host keeps MIG from being turned on, and a needed reset is named" {
  CUDA_VISIBLE_DEVICES=1 $LOAD hold >/var/held 3>&- &
  wait_until grep holding /var/held
  run -1 davit mig apply all-balanced --dry-run
  says "MIG cannot be turned on on GPU 1 while process $! (gpu-load) uses it"
  kill $!
  davit-sim set --gpu 2 --fault needs-reset
  run -1 davit mig apply all-balanced
  says "the driver did not turn MIG on on GPU 2: GPU requires reset; every GPU is as it was"
  says "nvidia-smi --gpu-reset -i 2"
  same "$(layout 0)" off
  davit mig show | grep "^GPU 2 .*MIG off, until it is reset"
  davit mig apply all-disabled
  run -1 sh -c 'davit mig show | grep "until it is reset"'
  run -1 davit mig apply all-balanced
  davit-sim reboot
  davit mig apply all-balanced
}

@test "a failure halfway puts every GPU back, and a layout that cannot exist changes nothing" {
  apply "[0, 1]" "3g.40gb: 2"
  davit-sim set --gpu 1 --fault no-third-instance
  run -1 apply "[0, 1, 2]" "2g.20gb: 3"
  says "the driver did not make 2g.20gb on GPU 1: Insufficient resources; every GPU is as it was"
  same "$(layout 0), $(layout 1), $(layout 2)" "3g.40gb@0 3g.40gb@4, 3g.40gb@0 3g.40gb@4, off"
  run -1 apply "[0]" "4g.40gb: 1, 2g.20gb: 2"
  says "2 x 2g.20gb, 4g.40gb does not fit on GPU 0"
  run -1 apply "[5]" "1g.5gb: 1"
  says 'no MIG profile "1g.5gb"'
  same "$(layout 5)" off
  run -1 apply "[9]" ""
  says 'names "9", which is no GPU of this host'
}

@test "a stock layout leaves alone a GPU that turns out to lack its profile" {
  sed '/minor: 3/s/numa: 0/memory-mib: 40960, numa: 0/' /usr/lib/davit-sim/profiles/a100x8.yaml >/var/unequal.yaml
  node /var/unequal.yaml
  davit mig apply all-7g.80gb
  same "$(layout 0) $(layout 1)" "7g.80gb@0 off"
}

@test "the layout comes back after a reboot, with the same UUIDs, and only then" {
  davit mig apply all-3g.40gb
  # This leaves its 3g at slice 4, where none would go on an empty GPU.
  apply "[0]" "4g.40gb: 1, 3g.40gb: 1"
  apply "[0]" "3g.40gb: 1"
  local before && before=$(davit gpus --json | jq -c '[.gpus[].mig_devices[].uuid]')
  davit-sim reboot --shift-minors
  same "$(layout 7)" ""
  apply "[1]" "3g.40gb: 2"
  davit-sim set --gpu 6 --fault lost
  davit refresh | grep "MIG .*GPU 7: no devices -> 2 x 3g.40gb"
  davit-sim set --gpu 6 --fault none
  davit refresh | grep "MIG .*GPU 6: no devices -> 2 x 3g.40gb"
  same "$(davit gpus --json | jq -c '[.gpus[].mig_devices[].uuid]')" "$before"
  davit-sim set --gpu 7 --mig 7g.80gb
  davit refresh
  same "$(layout 7)" 7g.80gb@0
}

@test "a host lists its vGPUs and vfio GPUs, and a guest shows a missing licence" {
  mkdir -p /usr/share/misc
  printf '10de  NVIDIA Corporation\n# a comment\n\t20b2  GA100 [A100 SXM4 80GB]\n\t\t10de 1463  a board\n10df  Other\n' >/usr/share/misc/pci.ids
  davit-sim set --gpu 0 --binding vfio-pci
  davit-sim set --gpu 1 --mediated 2
  davit-sim set --gpu 2 --sr-iov 1
  davit-sim set --gpu 3 --guest unlicensed
  same "$(davit vgpus --json | jq -r '.devices[] | "\(.kind) \(.resource) \(.pci_bus_id) \(.iommu_group)"')" \
    "vfio nvidia.com/GA100_A100_SXM4_80GB 0000:07:00.0 0
mediated nvidia.com/GRID_A100-1Q 0000:08:00.0 17
mediated nvidia.com/GRID_A100-1Q 0000:08:00.0 18
sr-iov nvidia.com/NVIDIA_A100-4C 0000:47:00.0 41"
  davit gpus | grep "GPU 2 is a vGPU with no licence"
}

@test "on an H100 a compute instance of one slice is the wide kind only where all that are wanted fit so" {
  node h100x8
  multiprocessors() { nvidia-smi -q -x | grep -oP '<multiprocessor_count>\K\d+' | xargs; }
  apply '[0]' '1c.2g.20gb: 2'
  same "$(multiprocessors)" "14 14"
  apply '[0]' '1g.20gb: 1'
  same "$(multiprocessors)" 26
}
