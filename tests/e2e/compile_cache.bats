#!/usr/bin/env bats
# The compile cache under Docker, with the real Triton.
# shellcheck disable=SC2016 # the inner shell expands it
source "$BATS_TEST_DIRNAME/lib.bash"
source "$BATS_TEST_DIRNAME/metrics.bash"

setup() {
  node l4x4
  setting 'container.compile-cache = true' 'container.compile-cache-mib = 8'
  davit refresh
  for name in one:1 one:2 two:1 three:1; do docker tag localhost/busybox:1 $name; done
}
teardown() {
  stop_agent
  docker rm -f job &>/dev/null || true
}

# inside IMAGE SCRIPT [DOCKER_FLAG...]
inside() { docker run --rm --network none --device nvidia.com/gpu=0 "${@:3}" "$1" sh -ec "$2"; }
KERNELS='$HOME/.triton/cache'
cached() { inside "$1" "ls $KERNELS" "${@:2}" | xargs; }
repositories() { davit cache --json | jq -r '[.caches[].repository] | sort | unique | join(" ")'; }

@test "Triton compiles a kernel once, for all later containers of that image" {
  tar -C "$TESTBED/roots/debian" -c . | docker import - trainer:1
  cat >"$BATS_TEST_TMPDIR/job.py" <<'P'
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def twice(x):
    tl.store(x + tl.arange(0, 32), 2 * tl.load(x + tl.arange(0, 32)))

triton.knobs.compilation.listener = lambda cache_hit, **_: print("hit" if cache_hit else "miss")
assert triton.compile(triton.compiler.ASTSource(twice, {"x": "*fp32"}), target=GPUTarget("cuda", 89, 32)).asm["cubin"]
P
  job() { inside trainer:1 "PATH=$CACHE/triton/bin CONDA_PREFIX=$CACHE/triton python /job.py" -v "$CACHE/triton:$CACHE/triton:ro" -v "$BATS_TEST_TMPDIR/job.py:/job.py" "$@"; }
  same "$(job) $(job) $(job -e TRITON_CACHE_DIR=/tmp/own)" "miss hit miss"
  davit cache clear trainer
  same "$(job)" miss
}

@test "every route finds it, and no other repository, user, driver or GPU does" {
  inside one:1 "touch $KERNELS/mine ~/.nv/ComputeCache/a /tmp/torchinductor_uid_0/b ~/.cache/vllm/torch_compile_cache/c"
  for route in '--gpus all' '--runtime nvidia -e NVIDIA_VISIBLE_DEVICES=2' '--read-only --device nvidia.com/gpu=1'; do
    # shellcheck disable=SC2086 # several words
    same "$(docker run --rm --network none $route one:2 sh -c "ls $KERNELS; ls /tmp/torchinductor_uid_0" | xargs)" "mine b"
  done
  same "$(cached two:1)" ""
  same "$(cached one:1 --user 1000)" ""
  same "$(docker run --rm --network none one:1 sh -c "ls $KERNELS || echo none" 2>/dev/null)" none
  mv /var/lib/davit/compile-cache /var/tmp/kept
  node a100x8 && setting 'container.compile-cache = true' && davit refresh
  mv /var/tmp/kept /var/lib/davit/compile-cache
  same "$(cached one:1)" ""
  same "$(stat -c%a /var/lib/davit/compile-cache)" 700
}

@test "a user's variable, volume or own cache wins, and the folders above a cache are the user's" {
  inside one:1 'touch ~/.cache/other ~/.triton/cache/x; cp /bin/busybox ~/.triton/cache/true; ~/.triton/cache/true' --user 1000 -e HOME=/home/u
  mkdir -p "$BATS_TEST_TMPDIR/home"
  run -0 inside one:1 'cat /proc/mounts' -v "$BATS_TEST_TMPDIR/home:/home/u" -e HOME=/home/u -e TORCHINDUCTOR_CACHE_DIR=/x
  never_says .triton && never_says torchinductor
  same "$(ls -A "$BATS_TEST_TMPDIR/home")" ""
  docker run --name job --network none one:1 sh -c "mkdir -p $KERNELS; touch $KERNELS/baked" && docker commit job one:3
  same "$(cached one:3)" baked
}

@test "past the limit the least recently used goes, whatever its container left in it" {
  local fill="dd if=/dev/zero of=$KERNELS/big bs=1M count=3 2>/dev/null"
  echo safe >/var/tmp/outside
  inside two:1 "$fill; cd $KERNELS; ln -s /var/tmp link; ln -s /var/tmp/outside file"
  sleep 1 && inside one:1 "$fill"
  sleep 1 && inside three:1 "$fill"
  rm /var/lib/davit/compile-cache/trim.json # other tests share the disk, and may have freed as much
  same "$(cached one:1) $(cached three:1) $(repositories)" "big big one three"
  inside two:1 "cd $KERNELS; for i in \$(seq 1500); do mkdir d; cd d; done"
  rm /var/lib/davit/compile-cache/trim.json
  same "$(cached two:1) $(cached one:1) $(</var/tmp/outside)" " big safe"
  davit cache clear
  same "$(repositories)" ""
}

@test "the agent empties a cache that outgrows the limit while its container runs, which goes on using it" {
  mkdir -p /var/lib/davit/compile-cache && mount -t tmpfs -o size=64m,mode=700 cache /var/lib/davit/compile-cache
  start_agent --port 9400
  docker run -d --name job --network none --gpus all one:1 sleep 600
  docker exec job sh -c "dd if=/dev/zero of=$KERNELS/big bs=1M count=20"
  wait_until docker exec job sh -c "! test -e $KERNELS/big"
  docker exec job sh -c "touch $KERNELS/next"
  head -c 58m /dev/zero >/var/lib/davit/compile-cache/other
  inside two:1 "! test -e $KERNELS"
  logged "gets no compile cache: less than 15% of the disk"
  umount -l /var/lib/davit/compile-cache
}
