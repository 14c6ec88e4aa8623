#!/usr/bin/env bats
# An install from source, on a box that starts without davit.
# shellcheck disable=SC2016 # another shell expands it
source "$BATS_TEST_DIRNAME/lib.bash"
source "$BATS_TEST_DIRNAME/dockerd.bash"

davit-sim() { /opt/gpu/bin/davit-sim "$@"; }

# in_clone COMMAND...: at the checkout's own path, where the compiler's cache may know the sources
in_clone() { unshare -m sh -ec 'mount --bind /var/clone "$0"; cd "$0"; exec "$@"' "$REPO" "$@"; }

# The build is here, where no time limit holds: it takes seconds or many minutes, as the cache and the load have it.
setup_file() {
  local variables
  git config --global --add safe.directory '*'
  git clone -q "file://$REPO" /var/clone
  mapfile -t variables <"$REPO/build/test-dist/ccache-env"
  export "${variables[@]}" CCACHE_BASEDIR="$REPO" CCACHE_SLOPPINESS=pch_defines,time_macros
  in_clone cmake -B build -G Ninja -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_FLAGS=-Werror
  in_clone cmake --build build -j "$(nproc)"
}

@test "a clone builds, installs under any prefix, and serves Docker from there" {
  in_clone cmake --install build --prefix /opt/gpu
  rm -r /var/clone
  grep -x 'ExecStart=/opt/gpu/bin/davit refresh --if-gpu' /opt/gpu/lib/systemd/system/multi-user.target.wants/davit-refresh.service
  node a100x8
  rm -rf /etc/docker && mkdir /etc/docker
  printf '{\n  "labels": ["mine=1"]\n}\n' | tee /etc/docker/daemon.json >/run/before
  /opt/gpu/bin/davit setup docker
  restart_dockerd
  run -0 docker_gpus --runtime nvidia -e NVIDIA_VISIBLE_DEVICES=5
  sees 5
  /opt/gpu/bin/davit uninstall
  cmp /etc/docker/daemon.json /run/before
}
