#!/usr/bin/env bats
# The packages, on a box that starts without davit.
# shellcheck disable=SC2016 # other shells expand them
source "$BATS_TEST_DIRNAME/lib.bash"
source "$BATS_TEST_DIRNAME/dockerd.bash"

OLD=$REPO/build/test-dist/1 NEW=$REPO/build/test-dist/2 DAEMON=/etc/docker/daemon.json

# The node outlives the packages.
davit-sim() { "$REPO/build/bin/davit-sim" "$@"; }

setup() {
  node a100x8
  rm -rf /etc/docker /etc/containerd && mkdir /etc/docker
  printf '{\n  "labels": ["mine=1"]\n}\n' | tee $DAEMON >/run/before
  UNPACKED=$BATS_TEST_TMPDIR/usr
}

teardown() {
  docker rm -f job &>/dev/null || true
  dpkg -P davit-nvidia-compat davit-node davit davit-sim nvidia-container-toolkit &>/dev/null
}

# The box has no /var/lib/dpkg of the host's, so its database starts with only the C library.
setup_file() {
  mkdir -p /var/lib/dpkg/{info,updates}
  printf '%s\n' "Package: libc6" "Status: install ok installed" "Version: 2.36" "Maintainer: x" "Description: x" \
    "Architecture: $(dpkg --print-architecture)" >/var/lib/dpkg/status
  touch /var/lib/dpkg/info/libc6.list
}

unpack() { mkdir -p "$1" && for tarball in "$NEW"/*.tar.gz; do tar -xf "$tarball" -C "$1"; done; }
job_has_its_gpu() { run -0 docker exec job nvidia-smi -L && sees 1; }

# life_cycle INSTALL REMOVE EXTENSION
life_cycle() {
  $1 "$OLD"/davit*."$3"
  davit setup --set-as-default
  restart_dockerd
  docker run -d --name job --network none --gpus device=1 localhost/busybox:1 \
    sh -c 'until [ -e /go ]; do sleep 0.1; done; nvidia-smi -L >/seen; mv /seen /done; sleep 600'
  cp $DAEMON /run/configured
  for release in "$NEW" "$OLD"; do
    $1 "$release"/davit*."$3"
    cmp $DAEMON /run/configured
    job_has_its_gpu
    run -0 docker_gpus --device nvidia.com/gpu=2
    sees 2
  done

  $2 davit-nvidia-compat davit-node davit davit-sim
  cmp $DAEMON /run/before
  [[ ! -e /etc/containerd ]]
  same "$(find /etc/cdi /run/cdi /usr/bin /usr/lib/systemd /usr/lib/udev -name '*davit*')" ""
  # `docker exec` would need the handler's program, so the job looks for itself.
  local root
  root=/proc/$(docker inspect -f '{{.State.Pid}}' job)/root
  touch "$root/go"
  wait_until test -e "$root/done"
  run -0 cat "$root/done"
  sees 1
  restart_dockerd
  docker run --rm --network none localhost/busybox:1 true
}

@test "deb: install, upgrade, downgrade and remove under a running container" {
  life_cycle "dpkg -i" "dpkg -r" deb
}

@test "rpm: install, upgrade, downgrade and erase under a running container" {
  life_cycle "rpm -U --oldpackage --nodeps" "rpm -e" rpm
}

# A package with the incumbent's name and one of its files, which owns no config.
make_incumbent() {
  local tree=$BATS_TEST_TMPDIR/incumbent
  install -D /bin/true "$tree/usr/bin/nvidia-container-runtime"
  mkdir "$tree/DEBIAN"
  printf '%s\n' "Package: nvidia-container-toolkit" "Version: 1.17.0" "Architecture: all" "Maintainer: x" "Description: x" \
    >"$tree/DEBIAN/control"
  dpkg-deb --build "$tree" "$tree.deb"
}

@test "davit installs beside the incumbent, and the compat package takes its place and its handler" {
  make_incumbent
  echo '{"default-runtime": "nvidia", "runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}' >$DAEMON
  dpkg -i "$BATS_TEST_TMPDIR/incumbent.deb" "$NEW"/davit_*.deb
  cmp /usr/bin/nvidia-container-runtime /bin/true
  dpkg -i "$NEW"/davit-nvidia-compat_*.deb
  run ! dpkg -s nvidia-container-toolkit
  restart_dockerd
  run -0 docker_gpus -e NVIDIA_VISIBLE_DEVICES=3
  sees 3

  jq -n '{cdiVersion: "0.5.0", kind: "nvidia.com/old", devices: [{name: "0", containerEdits:
    {hooks: [{hookName: "createContainer", path: "/usr/bin/nvidia-cdi-hook"}]}}]}' >/etc/cdi/old.json
  dpkg -r davit-nvidia-compat
  same "$(ls /etc/cdi)" old.json.disabled
  restart_dockerd
  run -0 docker_gpus -e NVIDIA_VISIBLE_DEVICES=4
  sees 4

  dpkg -r davit
  same "$(jq -c . $DAEMON)" '{"runtimes":{}}'
  same "$(ls /var/lib/davit/drivers)" ""
  restart_dockerd
}

@test "the compat rpm takes the incumbent's place" {
  printf '%s\n' "Name: nvidia-container-toolkit" "Version: 1.17.0" "Release: 1" "Summary: x" "License: x" %description \
    %postun "rm /usr/bin/nvidia-container-toolkit" %files >/run/incumbent.spec
  rpmbuild --quiet -bb -D "_rpmdir $BATS_TEST_TMPDIR" /run/incumbent.spec
  rpm -i --nodeps "$BATS_TEST_TMPDIR"/*/*.rpm
  rpm -U --nodeps "$NEW"/davit*.rpm
  same "$(rpm -q --qf '%{NAME}' --whatprovides nvidia-container-toolkit)" davit-nvidia-compat
  nvidia-container-toolkit --version
  rpm -e davit-nvidia-compat davit-node davit davit-sim
}

@test "every program is stripped, and is static or needs only glibc 2.17" {
  unpack "$UNPACKED"
  local file count=0
  while read -r file; do
    readelf -h "$file" &>/dev/null || continue
    count=$((count + 1))
    same "$file $(readelf -SW "$file" | grep -cE '\.symtab|\.debug_')" "$file 0"
    same "$file $({ echo GLIBC_2.17 && readelf -V "$file" | sed -n '/^Version needs/,$p' | grep -oE 'GLIBC_[0-9.]+'; } | sort -V | tail -1)" "$file GLIBC_2.17"
    same "$(readelf -d "$file" | grep NEEDED | grep -vE '\[(lib(c|m|dl|rt|pthread|nvidia-ml|cuda)\.so|ld-linux)')" ""
  done < <(find "$UNPACKED" -type f)
  ((count >= 4))
}

# main_job_in ROOT: asks the simulated driver through NVML, in that root
main_job_in() {
  mkdir -p "$1"/{proc,dev}
  unshare -m sh -ec 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"
    chroot "$0" /usr/bin/davit-sim up l4x4 --root /node >&2
    DAVIT_SIM_ROOT=/node DAVIT_CONFIG=/node/davit.toml chroot "$0" /usr/bin/davit gpus --json' "$1" | jq -r '.gpus[3].name'
}

@test "the packages install and run on Debian 11" {
  image "$TESTBED/roots/bullseye"
  cp "$NEW"/*.deb "$ROOT"
  chroot "$ROOT" sh -c 'dpkg -i /*.deb'
  same "$(main_job_in "$ROOT")" "NVIDIA L4"
}

@test "the tarballs run on glibc 2.28" {
  image "$CACHE/glibc-2.28/x86_64-conda-linux-gnu/sysroot"
  unpack "$ROOT/usr"
  same "$(main_job_in "$ROOT")" "NVIDIA L4"
}

@test "the units are sound, and make no cycle with an incumbent that runs last" {
  dpkg -i "$NEW"/davit_*.deb
  local units=/run/systemd/system
  mkdir -p $units/multi-user.target.wants
  printf '[Service]\nExecStart=/bin/true\n' >$units/docker.service
  printf '[Unit]\nAfter=multi-user.target\n[Service]\nType=oneshot\nExecStart=/bin/true\n' >$units/nvidia-cdi-refresh.service
  ln -s ../docker.service ../nvidia-cdi-refresh.service $units/multi-user.target.wants/
  run systemd-analyze verify --man=no multi-user.target davit-refresh.{service,path} nvidia-cdi-refresh.service
  rm -r /run/systemd
  same "$status $output" "0 "
}

@test "the manual pages render, and each shell completes commands and flags" {
  unpack "$UNPACKED"
  cd "$UNPACKED/share"
  same "$(for page in man/man1/*; do man --warnings -l "$page" >/dev/null; done 2>&1)" ""
  run -0 man -l man/man1/davit.1.gz
  says "--set-as-default"
  run -0 bash -c 'source bash-completion/completions/nvidia-ctk
    COMP_WORDS=(nvidia-ctk --quiet runtime configure --dr) COMP_CWORD=4; _nvidia-ctk; echo "${COMPREPLY[*]}"'
  same "$output" "--drop-in-config --dry-run"
  run -0 fish -Nc 'source fish/vendor_completions.d/davit.fish; complete -C "davit setup --un"; complete -C "davit cdi g"'
  same "$(cut -f1 <<<"$output" | xargs)" "--undo generate"
  run -0 zsh -fc '_describe() { print -l ${(P)2} }; words=(davit cdi ""); CURRENT=3; source zsh/site-functions/_davit'
  same "$(cut -d: -f1 <<<"$output" | xargs)" "generate list"
}
