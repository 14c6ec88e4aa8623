# shellcheck shell=bash
# What the end-to-end tests share. They run as root inside a box, which is theirs to change.
# shellcheck disable=SC2154 # bats sets output and status
bats_require_minimum_version 1.5.0

export DAVIT_SIM_ROOT=/
CHECK=$REPO/build/lib/davit-sim/gpu-check
BUNDLE=/var/bundle ROOT=/var/bundle/rootfs
# shellcheck disable=SC2034
LOG=/var/log/davit.log LIB=/usr/lib/x86_64-linux-gnu

# node PROFILE [DAVIT_SIM_FLAG...]: makes the box that node, with no trace of an earlier one
node() {
  rm -rf /var/lib/davit /run/davit/health /etc/davit /etc/nvidia-container-runtime /etc/nv_tegra_release /dev/dxg /dev/char "$LOG" \
    /lib/firmware/updates/nvidia
  mkdir -p /etc/cdi /run/cdi && rm -f /etc/cdi/* /run/cdi/*
  davit-sim up "$@"
}

# setting LINE...: adds to davit's config
setting() { mkdir -p /etc/davit && printf '%s\n' "$@" >>/etc/davit/config.toml; }

uuid_of() { davit-sim status --json | jq -r ".gpus[$1].uuid"; }
nvml_inits() { davit-sim status --json | jq .nvml_inits; }

# Assertions on the last `run`.
says() { [[ $output == *"$1"* ]] || { echo "expected: $1" && false; }; }
never_says() { [[ $output != *"$1"* ]] || { echo "unexpected: $1" && false; }; }
# same ACTUAL EXPECTED
same() { [[ $1 == "$2" ]] || { printf 'expected: %s\n     got: %s\n' "$2" "$1" && false; }; }
logged() { grep -qF -- "$1" "$LOG" || { echo "not in the log: $1" && cat "$LOG" && false; }; }

# sees INDEX...: the last `run` had `nvidia-smi -L` list these GPUs of the host and no others
sees() {
  same "$(grep -oP '^GPU \d+: .*UUID: \K[^)]*' <<<"$output" | xargs)" "$(for index; do uuid_of "$index"; done | xargs)"
}

# image LOWER: a fresh bundle whose root is an overlay on that folder, with gpu-check in it
image() {
  ! mountpoint -q $BUNDLE || umount -Rl $BUNDLE
  mkdir -p $BUNDLE && mount -t tmpfs -o mode=755 bundle $BUNDLE && mkdir $BUNDLE/{rootfs,upper,work}
  mount -t overlay image -o "lowerdir=$1,upperdir=$BUNDLE/upper,workdir=$BUNDLE/work" $ROOT
  cp "$CHECK" $ROOT/gpu-check
  runc spec --bundle $BUNDLE
  # 1.0.2 is the version that crun 1.8 wants.
  spec '.ociVersion = "1.0.2" | .process.terminal = false | .root.readonly = false
        | .process.capabilities |= (del(.ambient, .inheritable) | map_values(. + ["CAP_MKNOD", "CAP_DAC_OVERRIDE"]))'
}
busybox_image() { image "$TESTBED/roots/busybox"; }
debian_image() { image "$TESTBED/roots/debian"; }

# spec [JQ_FLAG...] FILTER: edits the bundle's config
spec() { jq "$@" $BUNDLE/config.json >$BUNDLE/edited && mv $BUNDLE/edited $BUNDLE/config.json; }

# with NAME=VALUE...: adds to the container's environment
with() { local assignment && for assignment; do spec --arg new "$assignment" ".process.env += [\$new]"; done; }

# volume SOURCE DESTINATION [OPTION]
volume() { spec ".mounts += [{source: \"$1\", destination: \"$2\", type: \"bind\", options: [\"rbind\", \"${3:-rw}\"]}]"; }

# start_as WORD...: runs the bundle with that command line, through $RUNTIME
start_as() {
  spec --argjson words "$(printf '%s\037' "$@" | jq -Rs 'split("\u001f")[:-1]')" ".process.args = \$words"
  "${RUNTIME:-nvidia-container-runtime}" run --bundle $BUNDLE "${ID:-test}" </dev/null
}
start() { start_as /bin/sh -ec "$1"; }

# A user namespace may mount /proc and /sys only while some mount of each is uncovered, and the simulator covers parts.
allow_user_namespaces() {
  mountpoint -q /run/whole/proc && return
  mkdir -p /run/whole/{proc,sys} && mount -t proc proc /run/whole/proc && mount -t sysfs sysfs /run/whole/sys
}

# in_user_namespace: maps the container's root to another user
in_user_namespace() {
  allow_user_namespaces
  chown -R 100000:100000 $ROOT
  spec '.linux.namespaces += [{type: "user"}]
        | .linux.uidMappings = [{containerID: 0, hostID: 100000, size: 65536}] | .linux.gidMappings = .linux.uidMappings'
}

# as_user [NAME=VALUE...] COMMAND...: as the user that a Podman lane has
as_user() { setpriv --reuid user --regid user --init-groups env HOME=/var/home/user XDG_RUNTIME_DIR=/run/user/user "$@"; }

# wait_until COMMAND...
wait_until() {
  local end=$((SECONDS + 60))
  until "$@" &>/dev/null; do
    ((SECONDS < end)) || { echo "timed out: $*" && return 1; }
    sleep 0.1
  done
}

# with_proc_driver: a container's fresh /proc lacks the simulated files that real hardware would put there
with_proc_driver() {
  spec '.hooks.createContainer += [{path: "/bin/mount", args: ["mount", "--bind", "/proc/driver", "/var/bundle/rootfs/proc/driver"]}]'
}
