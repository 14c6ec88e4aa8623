#!/usr/bin/env bats
# Driver rollouts, by a host command and by a driver container. Later tests build on earlier ones.
#   node1, node2: 4 L4 each
# shellcheck disable=SC2016 # the inner shell or jq expands it
source "$BATS_TEST_DIRNAME/lib.bash"
source "$BATS_TEST_DIRNAME/cluster.bash"
source "$BATS_TEST_DIRNAME/upkeep.bash"

NEW=570.172.08 BOXED=575.57.08 BAD=580.65.06

# roll VERSION [HELM_FLAG...]
roll() {
  values --set-string "driver.version=$1" --set driver.installCommand=stand-in-install,driver.waitForJobs=1s \
    --set repair.releaseTimeout=3s,repair.evictBarePods=true "${@:2}"
}

# roll_container VERSION: node1 alone is in a pool
roll_container() {
  values --set driver.container.repository=localhost/driver,driver.container.os=test1,driver.waitForJobs=1s \
    --set-json 'driver.pools=[{"name": "boxed", "version": "'"$1"'", "nodeSelector": {"kubernetes.io/hostname": "node1"}}]'
}

# driver_image VERSION [FAULT]: keeps the contract of NVIDIA's image. Its module gives GPU 0 that fault.
driver_image() {
  local work=$BATS_FILE_TMPDIR/$1
  mkdir -p "$work" && cp -a "$TESTBED/roots/busybox" "$work/root"
  sim node1 install "$1" --into "$work/root"
  install -D /dev/stdin "$work/root/usr/local/bin/nvidia-smi" <<<$'#!/bin/sh\nexec nsenter -t 1 -m test -e /proc/driver/nvidia/version'
  install /dev/stdin "$work/root/usr/local/bin/nvidia-driver" <<S
#!/bin/sh -e
sim() { nsenter -t 1 -m "$REPO/build/bin/davit-sim" "\$@" --root /; }
test "\$1" = init
sim reload --driver $1
sim set --gpu 0 --fault ${2:-none}
mount --bind / /run/nvidia/driver
trap 'sim unload; umount -l /run/nvidia/driver; kill \$!; exit 0' TERM
sleep 86400 &
wait
S
  tar -C "$work/root" -cf "$work/layer.tar" .
  jq -n --arg id "sha256:$(sha256sum <"$work/layer.tar" | cut -c1-64)" '{architecture: "amd64", os: "linux",
    config: {Env: ["PATH=/usr/local/bin:/bin"]}, rootfs: {type: "layers", diff_ids: [$id]}}' >"$work/config.json"
  jq -n --arg tag "localhost/driver:$1-test1" '[{Config: "config.json", RepoTags: [$tag], Layers: ["layer.tar"]}]' >"$work/manifest.json"
  tar -C "$work" -c manifest.json config.json layer.tar | box node1 ctr -n k8s.io images import - >/dev/null
}

setup_file() {
  "$REPO/scripts/image.sh" >/dev/null
  "$HERE/cluster-up.sh" 3>&-
  "$HERE/node-up.sh" 2 3>&-
  upkeep_node node1 l4x4
  upkeep_node node2 l4x4
  OLD=$(box node1 cat /var/built) && export OLD
  roll "$OLD"
}

teardown_file() { [[ ${KEEP_CLUSTER:-} ]] || cluster_down; }
teardown() { [[ ${BATS_TEST_COMPLETED:-} ]] || explain_upkeep; }

states() { davit_cli driver status --json | jq -r '[.nodes[].state] | join(" ")'; }
states_are() { [[ $(states) == "$1" ]]; }
serves() { labelled "$1" nvidia.com/cuda.driver-version.full "$2" && in_service "$1" 4 && [[ $(cordoned "$1") == false ]]; }

# gets_driver NODE VERSION: a new pod there works with it
gets_driver() {
  pod fresh "$1" 1 && ready fresh
  same "$(kc exec fresh -- nvidia-smi --query-gpu=driver_version --format=csv,noheader)" "$2"
  kc delete pod fresh
}

@test "driver check names what a version would break, and what it could not judge" {
  eventually serves node1 "$OLD"
  eventually serves node2 "$OLD"
  pod stated node1 1 'c.env = [{name: "CUDA_VERSION", value: "12.4.1"}]'
  pod silent node2 1
  pod plain node1 0
  ready stated silent plain
  run -1 davit_cli driver check 470.256.02 --json
  same "$(jq -r '.findings[] | "\(.id) \(.evidence[0])"' <<<"$output" | cut -d' ' -f1,2 | xargs)" \
    "driver-lacks-gpu node1 driver-too-old default/stated, not-judged default/silent,"
  run -0 davit_cli driver check $NEW --pool default
  says "running GPU containers: 2; none is known to break, but some could not be judged"

  mkdir -p "$BATS_TEST_TMPDIR/root/usr/local/cuda-13.0/lib64"
  cp "$REPO/build/lib/davit-sim/other.so" "$BATS_TEST_TMPDIR/root/usr/local/cuda-13.0/lib64/libcudart.so.13.0.48"
  run -0 davit_cli driver check $BAD --image "localhost/busybox:1=$BATS_TEST_TMPDIR/root"
  never_says judged
  run -2 davit_cli driver check 12.4
  says "is no driver version"
  called node1 ""
}

@test "a new version rolls the pool a node at a time, through a killed agent and controller" {
  box node1 touch /var/hold
  # A monitor: it is allocated no GPU, and has the driver open.
  pod monitor node1 0 'c.command = ["sh", "-c", "touch /dev/nvidiactl; exec sleep 600 </dev/nvidiactl"]'
  ready monitor
  roll $NEW
  eventually called node1 "rmmod nvidia,install $NEW"
  is_gone stated
  is_gone monitor
  same "$(cordoned node1)" true
  eventually states_are "working queued"
  run -0 davit_cli driver status
  says "installation of driver $NEW: installing"
  kc exec silent -- true

  box "$(controller_pods get pod -o 'jsonpath={.items[0].spec.nodeName}')" sh -c 'kill -9 $(pgrep -x davit-controlle)'
  kc -n davit delete pod "$(agent_of node1 .metadata.name)"
  eventually called node1 "rmmod nvidia,install $NEW,install $NEW"
  box node1 rm /var/hold
  eventually serves node1 $NEW
  eventually serves node2 $NEW
  called node2 "rmmod nvidia,install $NEW,modprobe nvidia"
  states_are "current current"
  kc exec plain -- true
  box node1 test -e /var/lib/davit/drivers/$NEW/manifest.json
  gets_driver node1 $NEW
}

@test "the first node that fails halts the rollout and goes back" {
  forget_calls node1 && forget_calls node2
  roll 999.1.2
  eventually announced node1 DriverHalted "driver.installCommand ended with status 100: E: no such package"
  eventually states_are "rolled-back held"
  eventually serves node1 $NEW
  called node1 "rmmod nvidia,install 999.1.2,install $NEW,modprobe nvidia"
  called node2 ""
  run -1 davit_cli driver status
  says "the rollout is halted: node1 failed"
  # The copy that outlasts the Node.
  kc -n davit get configmap davit-controller -o json | jq -e '.metadata.annotations["davit.dev/halts"] | fromjson | .halts[0].node == "node1"'
}

@test "a process that holds the module is named, and nothing is unloaded" {
  forget_calls node1 && forget_events
  # No driver is behind the node, so only O_PATH opens it.
  box_daemon node1 holder perl -e 'sysopen(F, "/dev/nvidiactl", 010000000) or die; $0 = "holder"; sleep 600' 3>&-
  eventually box node1 pgrep -x holder
  kc annotate node node1 davit.dev/retry=true
  eventually announced node1 DriverHalted "held by process $(box node1 pgrep -x holder) (holder)"
  eventually states_are "rolled-back held"
  called node1 ""
  box node1 kill "$(box node1 pgrep -x holder)"
  roll $NEW
  eventually states_are "current current"
}

@test "a node that boots a new kernel gets its pool's driver, and serves with the GPUs that work" {
  forget_calls node2 && forget_events
  box node2 rm /var/built
  sim node2 reboot && sim node2 unload
  eventually called node2 "install $NEW,modprobe nvidia"
  eventually announced node2 DriverDone "installation of driver $NEW"
  eventually serves node2 $NEW

  forget_events
  box node2 rm /var/built
  sim node2 set --gpu 3 --fault miscompute --survives reboot
  sim node2 reboot && sim node2 unload
  eventually announced node2 DriverDone "installation of driver $NEW"
  eventually in_service node2 3
}

@test "the driver container takes over from the host's driver, and its root is used" {
  driver_image $BOXED
  driver_image $BAD miscompute
  roll_container $BOXED
  eventually serves node1 $BOXED
  called node1 "rmmod nvidia"
  states_are "current unmanaged"
  gets_driver node1 $BOXED
}

@test "a container whose driver fails validation gives way to the one before" {
  forget_events
  roll_container $BAD
  eventually announced node1 DriverHalted "$(gpu_uuid node1 0)"
  eventually states_are "rolled-back unmanaged"
  eventually serves node1 $BOXED
  labelled node1 davit.dev/driver-container $BOXED-test1
  gets_driver node1 $BOXED
}
