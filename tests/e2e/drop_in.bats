#!/usr/bin/env bats
# What scripts, guides and images that were written for NVIDIA's toolkit rely on.
# shellcheck disable=SC2016 # the inner shell or jq expands it
source "$BATS_TEST_DIRNAME/lib.bash"
source "$BATS_TEST_DIRNAME/dockerd.bash"

CONFIG=/etc/nvidia-container-runtime/config.toml
ROUTES=("--runtime nvidia -e NVIDIA_VISIBLE_DEVICES=0" "--gpus 1" "--device nvidia.com/gpu=0")

setup_file() { tar -C "$TESTBED/roots/debian" -c . | docker import - localhost/debian:1; }

setup() {
  node l4x4
  davit refresh
}

# in_debian ROUTE [DOCKER_FLAG...] SCRIPT
in_debian() {
  # shellcheck disable=SC2086 # a route is several words
  docker run --rm --network none -v "$CHECK:/usr/bin/gpu-check:ro" $1 "${@:2:$#-2}" localhost/debian:1 sh -ec "${*: -1}"
}

@test "a sandbox that keeps only the usual folders has the driver, and its cap" {
  for route in "${ROUTES[@]}"; do
    run -0 in_debian "$route" --cap-add SYS_ADMIN --security-opt apparmor=unconfined -e CUDA_DEVICE_MEMORY_LIMIT=1g \
      -v /usr/lib/davit-sim/gpu-load:/usr/bin/gpu-load:ro 'realpath /usr/bin/nvidia-smi; mount -t tmpfs none /.davit; nvidia-smi -L; gpu-load info'
    says /usr/lib/davit-driver/driver/
    sees 0
    says "of 1024"
  done
}

@test "a volume on /usr is not written to, and the driver is still found" {
  busybox_image
  with NVIDIA_VISIBLE_DEVICES=0
  mkdir -p /var/own-usr && volume /var/own-usr /usr
  run -0 start '/gpu-check cuda'
  same "$(ls -A /var/own-usr)" ""
}

@test "an image of another family has the libraries in the host's folder too" {
  busybox_image
  with NVIDIA_VISIBLE_DEVICES=0
  node l4x4 --layout rhel
  run -0 start "/gpu-check cuda /usr/lib64/libcuda.so.1"
  debian_image
  with NVIDIA_VISIBLE_DEVICES=0
  run -0 start "/gpu-check cuda /usr/lib64/libcuda.so.1"
}

@test "a driver in Talos's folders is found" {
  for folder in /usr/local/glibc/usr/lib /usr/local/lib; do
    node l4x4
    mkdir -p $folder && mv $LIB/lib{cuda,nvidia-ml}.so* $folder
    run -0 docker_gpus --runtime nvidia -e NVIDIA_VISIBLE_DEVICES=1
    sees 1
    rm $folder/lib{cuda,nvidia-ml}.so*
  done
}

@test "Vulkan's manifest is at both of its paths, unless the image's loader would then list each GPU twice" {
  local look='ls /etc/vulkan/icd.d/ /usr/share/vulkan/icd.d/ 2>/dev/null | grep -c nvidia_icd.json'
  debian_image
  with NVIDIA_VISIBLE_DEVICES=0
  same "$(start "$look")" 2
  touch $ROOT$LIB/libvulkan.so.1
  same "$(start "$look")" 1
  with VK_ICD_FILENAMES=/usr/share/vulkan/icd.d/nvidia_icd.json
  same "$(start "$look")" 2
}

@test "NVIDIA's names give its version in its words, and its bare groups succeed" {
  for pair in "nvidia-ctk:NVIDIA Container Toolkit CLI" "nvidia-container-runtime:NVIDIA Container Runtime" \
    "nvidia-container-runtime-hook:NVIDIA Container Runtime Hook" "nvidia-cdi-hook:NVIDIA CDI Hook"; do
    run -0 "${pair%%:*}" --version
    same "${lines[0]}" "${pair#*:} version 1.20.0"
  done
  for words in info "help cdi" runtime -v "hook noop"; do
    # shellcheck disable=SC2086 # several words
    nvidia-ctk $words
  done
}

@test "the stock config can be edited as the guides do, and no-cgroups leaves root's containers their GPU" {
  nvidia-ctk config create-default -o $CONFIG
  sed -i 's/^#swarm-resource/swarm-resource/' $CONFIG
  nvidia-ctk config -i --set nvidia-container-cli.no-cgroups=true,disable-require=true
  run -0 docker_gpus --runtime nvidia -e NVIDIA_VISIBLE_DEVICES=all -e "DOCKER_RESOURCE_GPU=$(uuid_of 2)"
  sees 2
  run -0 docker_gpus --runtime runc --gpus device=1
  sees 1
  run -0 davit refresh
  never_says "no effect"
}

@test "--config may name a drop-in or a template" {
  nvidia-ctk runtime configure --runtime crio --config /var/crio/crio.conf.d/50-gpu.conf
  same "$(find /var/crio -type f)" /var/crio/crio.conf.d/50-gpu.conf
  run -1 nvidia-ctk runtime configure --runtime containerd --config /var/k3s/config.toml.tmpl
  says "davit setup k3s"
  mkdir /var/k3s && echo 'version = 2' >/var/k3s/config.toml
  nvidia-ctk runtime configure --runtime containerd --config /var/k3s/config.toml.tmpl
  grep -F 'runtimes.nvidia' /var/k3s/config.toml.tmpl
}

@test "nvidia-ctk alone, with none of davit beside it, writes a spec that starts a container" {
  mkdir -p /var/alone && cp /usr/bin/nvidia-ctk /var/alone
  /var/alone/nvidia-ctk cdi generate --vendor alone.test --output /etc/cdi/alone.json
  same "$(jq -r '[.containerEdits.hooks[].path] | unique[]' /etc/cdi/alone.json)" /var/alone/nvidia-ctk
  # Only NVML knows the driver's CUDA version.
  grep -e --cuda=12 /etc/cdi/alone.json
  run -0 docker_gpus --device alone.test/gpu=3
  sees 3
}

@test "crun's --config is the file that is edited, and CRI-O's own runtime is found off the PATH" {
  busybox_image
  cp $BUNDLE/config.json /var/plain.json
  with NVIDIA_VISIBLE_DEVICES=1
  spec '.process.args = ["nvidia-smi", "-L"]'
  mv $BUNDLE/config.json /var/other.json && cp /var/plain.json $BUNDLE/config.json
  install -D "$TESTBED/bookworm/usr/bin/crun" /usr/libexec/crio/own-crun
  setting 'runtime.runtimes = ["own-crun"]'
  run -0 nvidia-container-runtime run --bundle $BUNDLE --config /var/other.json other </dev/null
  sees 1
  cmp /var/plain.json $BUNDLE/config.json
}

@test "gVisor is asked in its own way, and only for what was granted" {
  setting "runtime.runtimes = ['$TESTBED/trixie/usr/bin/runsc']"
  debian_image
  with NVIDIA_VISIBLE_DEVICES=2
  spec '.process.args = ["sh", "-ec", "dmesg | grep gVisor; nvidia-smi -L; /gpu-check cuda"]'
  cp $BUNDLE/config.json /var/asking.json
  local words=(--network none --ignore-cgroups --platform systrap --nvproxy --nvproxy-driver-version latest run --bundle "$BUNDLE" boxed)
  run -0 nvidia-container-runtime "${words[@]}" </dev/null
  sees 2
  jq '.process.args = ["ls", "/dev"]' /var/asking.json >$BUNDLE/config.json
  run -0 davit-runtime "${words[@]}" </dev/null
  never_says nvidia2
}

@test "CAP_SYS_ADMIN in a user namespace is no privilege" {
  busybox_image
  setting 'access.unprivileged-environment = false'
  with NVIDIA_VISIBLE_DEVICES=all
  spec '.process.capabilities.bounding += ["CAP_SYS_ADMIN"]'
  cp $BUNDLE/config.json /var/asking.json
  run -0 start 'ls /dev'
  says nvidia0
  cp /var/asking.json $BUNDLE/config.json && in_user_namespace
  run -0 start 'ls /dev'
  never_says nvidia
}

@test "a node that the host limits to a group opens by every route, after su, and under userns-remap" {
  chgrp video /dev/nvidiactl && chmod 660 /dev/nvidiactl
  davit refresh
  opens_everywhere() {
    for route in "${ROUTES[@]}"; do
      run -0 in_debian "$route" -e NVIDIA_DRIVER_CAPABILITIES=all 'useradd u; su u -c "gpu-check open /dev/nvidiactl /dev/dri/renderD128"; ls -A /dev'
      same "${lines[*]:0:2}" "/dev/nvidiactl: allowed /dev/dri/renderD128: allowed"
      never_says .davit-
    done
    same "$(stat -c %a /dev/nvidiactl)" 660
  }
  opens_everywhere
  allow_user_namespaces
  useradd remapped && echo remapped:300000:65536 | tee /etc/subuid >/etc/subgid
  jq '.["userns-remap"] = "remapped"' /etc/docker/daemon.json >/var/daemon.json && cp /var/daemon.json /etc/docker/daemon.json
  restart_dockerd
  setup_file
  opens_everywhere
}
