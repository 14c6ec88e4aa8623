#!/usr/bin/env bats
# Memory and compute caps in real Docker containers.
# shellcheck disable=SC2016 # the container's shell expands it
source "$BATS_TEST_DIRNAME/lib.bash"

PARTS=/usr/lib/davit-sim
# What the library charges for a context on the simulated L4, and so what is left of 1000 MiB.
LEFT=794
# What that context really takes, as NVML shows it.
CONTEXT=174

setup_file() {
  node l4x4
  davit refresh
}
teardown() { docker rm -f job second &>/dev/null || true; }

# capped [DOCKER_FLAG...] SCRIPT
capped() {
  docker run --rm --network none -v $PARTS:/sim:ro -e PATH=/sim:/usr/bin:/bin -e CUDA_DEVICE_MEMORY_LIMIT=1000m "${@:1:$#-1}" \
    localhost/busybox:1 sh -ec "${*: -1}"
}
on_gpu() { capped --gpus device=1 "$@"; }

@test "every way of allocating is held to the cap and refunded, however the driver's calls are found" {
  local words=() expected=() way
  for way in plain pitched managed async pool managed-pool virtual array array3d mipmap; do
    words+=("$way=500" "$way=400" free "$way=760" free)
    expected+=("$way=400: error 2")
  done
  expected+=("$LEFT MiB free of 1000, device 1000, 58 multiprocessors")
  for program in gpu-load-linked {"env GPU_LOAD_LOOKUP=dlsym","env GPU_LOAD_LOOKUP=proc","env GPU_LOAD_LOOKUP=per-thread"}" gpu-load"; do
    run -0 on_gpu "$program ${words[*]} plain=$LEFT free info"
    same "$output" "$(printf '%s\n' "${expected[@]}")"
  done
}

@test "the cap comes by --gpus, the wrapper and CDI, to any user, on a read-only root, and for each GPU" {
  for way in "--gpus all" "--runtime nvidia -e NVIDIA_VISIBLE_DEVICES=2" "--device nvidia.com/gpu=3"; do
    # shellcheck disable=SC2086 # flags and their values
    run -0 capped $way --read-only --user 1234 'gpu-load plain=2000 info'
    says "plain=2000: error 2"
    says "of 1000"
  done
  run -0 capped --gpus 2 -e CUDA_DEVICE_MEMORY_LIMIT_1=3g 'gpu-load info; CUDA_VISIBLE_DEVICES=1 gpu-load info'
  same "$(cut -d' ' -f5 <<<"$output" | xargs)" "1000, 3072,"
}

@test "granularity and contexts count, and a context's end refunds all that it held" {
  run -0 on_gpu 'gpu-load plain=3 info plain=700 reset info'
  same "$(cut -d' ' -f1 <<<"$output" | xargs)" "$((LEFT - 4)) $LEFT"
  run -0 on_gpu 'gpu-load async=700 free hold >/tmp/idle & until grep -q holding /tmp/idle; do sleep 0.05; done; gpu-load info'
  says "$((2 * LEFT - 1000)) MiB free"
  run -0 on_gpu 'gpu-load async=700 free13 work >/tmp/idle & until grep -q working /tmp/idle; do sleep 0.05; done; gpu-load info'
  says "$((2 * LEFT - 1000)) MiB free"
  run -0 on_gpu 'gpu-load green plain=100 green info reset info'
  same "$(cut -d' ' -f1 <<<"$output" | xargs)" "$((LEFT - 100)) $LEFT"
  run -1 on_gpu -e CUDA_DEVICE_MEMORY_LIMIT=100m 'gpu-load info'
  says "no context: error 2"
}

@test "processes and threads that race get exactly the cap, which kill -9 gives back, and nvidia-smi shows only that" {
  CUDA_VISIBLE_DEVICES=1 $PARTS/gpu-load plain=9000 hold >/var/neighbour 3>&- &
  wait_until grep holding /var/neighbour
  run -0 on_gpu -e CUDA_DEVICE_MEMORY_LIMIT=9000m '
    for round in 1 2 3; do
      pids=""
      for i in 1 2 3 4; do : >/tmp/$round$i; gpu-load fill=2 hold >>/tmp/$round$i & pids="$pids $!"; done
      until [ $(cat /tmp/$round? | grep -c "holding\|no context") = 4 ]; do sleep 0.05; done
      cat /tmp/$round? | awk "/filled/ { sum += 2 * \$2 + 206 } END { print sum }"
      nvidia-smi --query-gpu=memory.used,memory.total
      kill -9 $pids 2>/dev/null || true
      wait
    done; nvidia-smi --query-gpu=memory.used'
  kill $!
  same "$(xargs <<<"$output")" "9000 9000, 9000 9000 9000, 9000 9000 9000, 9000 0"
}

@test "a graph that allocates can be captured, and its memory and a module's count as NVML shows them" {
  for lookup in dlsym per-thread; do
    run -0 on_gpu -e GPU_LOAD_LOOKUP=$lookup 'gpu-load async=10 free graph=500 plain=400 info free info graph=1001'
    same "$(cut -d' ' -f1 <<<"$output" | xargs)" "plain=400: $((500 - CONTEXT)) $LEFT graph=1001:"
  done
  run -0 on_gpu 'gpu-load code=500 async=400 fill=2 info reset info'
  same "$(cut -d' ' -f1-2 <<<"$output" | xargs)" "async=400: error filled $(((500 - CONTEXT) / 2)) 0 MiB $LEFT MiB"
  run -0 on_gpu -e NVIDIA_DRIVER_CAPABILITIES=compute 'gpu-load code=500 info'
  says "$LEFT MiB free"
}

@test "a stopped process holds up no other, and nor does a thread that was asking NVML when its process forked" {
  run -0 on_gpu 'while :; do gpu-load time; done >/dev/null &
    for round in $(seq 12); do
      sleep 0.05; killall -STOP gpu-load || continue
      timeout 20 gpu-load-linked plain=100 info; killall -CONT gpu-load || true
    done'
  (($(grep -c "MiB free" <<<"$output") >= 6))
  cat >/var/forks.c <<'C'
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
static void *nvml, *gpu;
static int (*get_memory)(void*, void*);
static int is_capped(void) {
  unsigned long long memory[3];
  return get_memory(gpu, memory) == 0 && memory[0] >> 20 == 1000;
}
static void* ask(void* unused) {
  while (is_capped()) {}
  return unused;
}
int main(void) {
  nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  ((int (*)(void))dlsym(nvml, "nvmlInit_v2"))();
  ((int (*)(unsigned, void**))dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2"))(0, &gpu);
  get_memory = dlsym(nvml, "nvmlDeviceGetMemoryInfo");
  pthread_t thread;
  int status = !is_capped() || pthread_create(&thread, 0, ask, 0);
  for (int child = 0; child < 300 && status == 0; ++child) {
    if (fork() == 0) alarm(20), _exit(!is_capped());
    wait(&status);
  }
  return status != 0;
}
C
  gcc -o /var/forks /var/forks.c
  on_gpu -v /var/forks:/forks /forks
}

@test "ranks whose kernels wait for each other do not stall for longer at each step under a small compute cap" {
  run -0 capped --gpus 2 -e CUDA_DEVICE_SM_LIMIT=30 'gpu-load rank=0 & CUDA_VISIBLE_DEVICES=1 gpu-load rank=1; wait'
  same "$(awk '/^longest step/ && $3 < 2000' <<<"$output" | wc -l)" 2
}

@test "the cap outlasts a cleared environment, spares the image's own preloads and RTLD_NEXT, and is not committed" {
  docker run --name job --network none localhost/busybox:1 sh -c 'echo /sim/other.so >/etc/ld.so.preload'
  docker commit job localhost/preloading:1
  docker run -d --name second --network none -v $PARTS:/sim:ro --gpus 1 -e CUDA_DEVICE_MEMORY_LIMIT=1g localhost/preloading:1 sleep 60
  run -0 docker exec second env -i /sim/gpu-load-linked next info
  says /usr/lib/davit-driver/libdavit-limit.so
  says "of 1024"
  run -0 docker exec second cat /proc/self/maps /etc/ld.so.preload
  says /sim/other.so
  docker commit second localhost/preloading:2
  same "$(docker run --rm --network none localhost/preloading:2 cat /etc/ld.so.preload 2>/dev/null)" /sim/other.so
}

@test "the library is harmless where there is no CUDA, under glibc and musl" {
  cat >/var/plain.c <<'C'
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
int main(void) {
  printf("%d %d", dlsym(RTLD_NEXT, "puts") != 0, shm_open("/cuda.shm.1", O_CREAT | O_RDWR, 0600) >= 0 && shm_unlink("/cuda.shm.1") == 0);
#ifdef __GLIBC__
  printf(" %d", dlsym(RTLD_DEFAULT, "cuMemAlloc_v2") == 0 && dlerror() != 0);
#endif
}
C
  gcc -o /var/glibc /var/plain.c
  musl-gcc -o /var/musl /var/plain.c
  export LD_PRELOAD=/usr/lib/davit/libdavit-limit.so
  same "$(/var/glibc 2>&1), $(/var/musl 2>&1)" "1 1 1, 1 1"
}

@test "running containers' caps never add up to more than the GPU, and a wrong cap stops the start" {
  docker run -d --name job --network none --device nvidia.com/gpu=0 -e CUDA_DEVICE_MEMORY_LIMIT=20g localhost/busybox:1 sleep 60
  run ! capped --gpus device=0 -e CUDA_DEVICE_MEMORY_LIMIT=3g true
  says "a cap of 3072 MiB does not fit on $(uuid_of 0): it has 22634 MiB, and running containers have caps of 20480 MiB"
  capped --gpus device=0 -e CUDA_DEVICE_MEMORY_LIMIT=2g true
  docker kill job
  capped --gpus device=0 -e CUDA_DEVICE_MEMORY_LIMIT=3g true
  run ! on_gpu -e CUDA_DEVICE_MEMORY_LIMIT=1.5g true
  says 'CUDA_DEVICE_MEMORY_LIMIT cannot be "1.5g"'
}

@test "a busy tenant's share is within 10 points of its cap: alone, as two processes, and beside another" {
  share_is() { awk -v cap="$2" '{ sum += $2 } END { exit !(NR > 0 && sum >= cap - 10 && sum <= cap + 10) }' "$1" || { cat "$1" && false; }; }
  local pids=()
  busy() { capped --gpus "device=$1" -e "CUDA_DEVICE_SM_LIMIT=$2" "$3" >"/var/share$1-$2" 3>&- & pids+=($!); }
  busy 0 30 'gpu-load busy=200'
  busy 1 50 'gpu-load-linked busy=1000 & GPU_LOAD_LOOKUP=per-thread gpu-load busy=20000; wait'
  busy 2 20 'GPU_LOAD_LOOKUP=proc gpu-load busy=5000'
  busy 2 60 'gpu-load busy=2000'
  wait "${pids[@]}"
  for tenant in 0-30 1-50 2-20 2-60; do share_is "/var/share$tenant" "${tenant#*-}"; done
}

@test "NVIDIA's own CUDA runtime, in a program that nvcc built, takes the capped calls from the driver" {
  run -0 on_gpu -v "$CACHE/caps/runtime-calls:/program" '/program'
  says "cuMemAlloc: libdavit-limit.so"
  never_says "libcuda"
  local capped_lines=${#lines[@]}
  run -0 on_gpu -e CUDA_DEVICE_MEMORY_LIMIT= -v "$CACHE/caps/runtime-calls:/program" '/program'
  never_says "libdavit-limit.so"
  same "$(grep -c libcuda <<<"$output")" "$((capped_lines - 1))"
}
