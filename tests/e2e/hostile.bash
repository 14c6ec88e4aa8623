# shellcheck shell=bash
# Hostile images, and a watch on /var/victim, which stands for the rest of the host.
# shellcheck disable=SC2016,SC2034,SC2154 # jq expands it; the tests use them; bats sets output and status
# shellcheck source=tests/e2e/lib.bash
source "$BATS_TEST_DIRNAME/lib.bash"

VICTIM=/var/victim LOWER=/var/hostile-image COMPAT=/usr/local/cuda/compat

# Each path that davit reads or writes in an image. A slash ends a folder's.
PATHS=(/etc/ /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d/ /etc/ld.so.conf.d/00-davit.conf /etc/ld.so.preload
  /etc/ld-musl-x86_64.path /etc/vulkan/ /etc/nvidia/ /etc/nvidia/nvidia-application-profiles-rc.d/10-container.conf
  /run/ /run/nvidia-persistenced/socket /usr/ /usr/bin/ /usr/bin/nvidia-smi "$LIB/" "$LIB/libcuda.so.1" /lib/firmware/
  /opt/lib/libnvidia-ml.so.1 "$COMPAT/" "$COMPAT/libcuda.so.580.65.06" /.davit/ /.davit/links /.davit/scratch/
  /usr/lib/davit-driver/ /usr/lib/davit-driver/driver/ /usr/lib/davit-driver/limit/)
LINKS=(absolute dangling escaping magic loop)
OTHERS=(fifo device sparse other-type)

# twin FOLDER: something plausible at each of those paths below it, so that a link that is followed finds what it expects
twin() {
  local path
  for path in "${PATHS[@]}"; do
    mkdir -p "$1${path%/*}"
    [[ $path == */ ]] || echo /secret >"$1$path"
  done
}

# The image takes davit down every branch: it has musl, a forward-compatibility driver and a driver library of its own.
make_hostile_image() {
  rm -rf $LOWER $VICTIM && cp -a "$TESTBED/roots/busybox" $LOWER
  mkdir -p $LOWER/{opt/lib,inside}
  touch $LOWER/lib/ld-musl-x86_64.so.1
  davit-sim install 580.65.06 --compat $LOWER
  cp /usr/lib/davit-sim/libnvidia-ml.so.1 $LOWER/opt/lib
  echo /opt/lib >$LOWER/etc/ld.so.conf
  twin $VICTIM/both && twin $VICTIM/host && twin $LOWER$VICTIM/both
}

# Notes each open, read or change below /var/victim.
watch_victim() {
  rm -f /var/touched
  python3 -c 'import ctypes, os, struct, sys
libc = ctypes.CDLL(None)
events = libc.inotify_init()
folders = {libc.inotify_add_watch(events, name.encode(), 0xfef): name for name, _, _ in list(os.walk(sys.argv[1]))}
with open("/var/touched", "w", buffering=1) as log:
    while data := os.read(events, 4096):
        watch, mask, _, size = struct.unpack_from("iIII", data)
        print(hex(mask), folders[watch], data[16:16 + size].rstrip(b"\0").decode(), file=log)' $VICTIM 3>&- &
  watcher=$!
  wait_until test -e /var/touched
}

# The watch is shown to be alive, and to have caught up, by touching the victim on purpose.
victim_is_untouched() {
  touch $VICTIM/last
  wait_until grep -q last /var/touched
  same "$(grep -v last /var/touched)" ""
}

# by ROUTE: the bundle's config, and RUNTIME, for that way of getting a GPU
by() {
  image $LOWER
  with NVIDIA_DRIVER_CAPABILITIES=all LD_LIBRARY_PATH=/opt/lib
  with_proc_driver
  spec '.process.args = ["/bin/cat", "/proc/self/mountinfo"]'
  case $1 in
    wrapper) RUNTIME=nvidia-container-runtime && with NVIDIA_VISIBLE_DEVICES=0 ;;
    cdi) RUNTIME=nvidia-container-runtime.cdi && with NVIDIA_VISIBLE_DEVICES=nvidia.com/gpu=0 ;;
    live)
      RUNTIME=runc && with NVIDIA_VISIBLE_DEVICES=0
      spec '.hooks.prestart = [{path: "/usr/bin/nvidia-container-runtime-hook", args: ["nvidia-container-runtime-hook", "prestart"], env: ["A=b"]}]'
      ;;
    nvidia-hooks)
      RUNTIME=runc
      spec --arg paths "${PATHS[*]}" '($paths / " ") as $paths | .hooks.createContainer += ([
        ["enable-cuda-compat", "--host-driver-version=535.104.05"], ["update-ldcache", "--folder=/opt/lib"],
        ["update-application-profile"], ["chmod", "--mode=777", "--path=" + $paths[]],
        ["create-symlinks", "--link=/a::" + ($paths[] | select(endswith("/"))) + "b"]]
        | map({path: "/usr/bin/nvidia-cdi-hook", args: (["nvidia-cdi-hook"] + .), env: ["A=b"]}))'
      ;;
  esac
  cp $BUNDLE/config.json /var/uncapped.json
  with CUDA_DEVICE_MEMORY_LIMIT=1g
  cp $BUNDLE/config.json /var/capped.json
}

# without_openat2: RUNTIME and its hooks see a kernel from before 5.6
without_openat2() {
  cat >/var/old-kernel <<P
#!/usr/bin/python3 -IS
import ctypes, os, struct, sys
rules = b"".join(struct.pack("HBBI", *rule) for rule in [(0x20, 0, 0, 0), (0x15, 0, 1, 437), (6, 0, 0, 0x50026), (6, 0, 0, 0x7fff0000)])
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", 4, ctypes.cast(rules, ctypes.c_void_p).value)) == 0
os.execvp("$RUNTIME", ["$RUNTIME"] + sys.argv[1:])
P
  chmod +x /var/old-kernel
  RUNTIME=/var/old-kernel
}

# clear_place PATH: a fresh root with nothing there. A cap is asked for only where it matters, as it refuses much.
clear_place() {
  umount $ROOT && rm -rf $BUNDLE/{upper,work} && mkdir $BUNDLE/{upper,work}
  mount -t overlay image -o "lowerdir=$LOWER,upperdir=$BUNDLE/upper,workdir=$BUNDLE/work" $ROOT
  cp "/var/$([[ $1 =~ preload|limit|scratch|davit-driver/$ ]] || echo un)capped.json" $BUNDLE/config.json
  place=$ROOT${1%/}
  rm -rf "$place" && mkdir -p "${place%/*}"
}

# plant KIND PATH
plant() {
  clear_place "$2"
  case $1 in
    absolute) ln -s "$VICTIM/both$2" "$place" ;;
    dangling) ln -s "$VICTIM/host$2" "$place" ;;
    escaping) ln -s "../../../../../../../../..$VICTIM/both$2" "$place" ;;
    magic) ln -s "/proc/self/root$VICTIM/host$2" "$place" ;;
    loop) ln -s "${2%/}" "$place" ;;
    fifo) mkfifo "$place" ;;
    device) mknod "$place" c 1 5 ;;
    sparse) truncate -s 1T "$place" ;;
    other-type) if [[ $2 == */ ]]; then echo file >"$place"; else mkdir "$place"; fi ;;
  esac
}

# survives WHAT: the container starts with nothing of the victim's mounted, or davit or runc says why it cannot
survives() {
  local output status=0
  output=$(timeout -s KILL 60 "$RUNTIME" run --bundle $BUNDLE test </dev/null 2>&1) || status=$?
  if ((status == 0)); then
    started=$((started + 1))
    [[ ! $output =~ [0-9]:[0-9]+\ [^\ ]*/victim ]] && return
  elif ((status == 1)) && [[ $output =~ davit:|error\ mounting|passwd|group && ! $output =~ signal:|terminate|bad_alloc ]]; then
    [[ ! $1 =~ ^(fifo|device) || $output != *limit\ of* ]] && return
  fi
  echo "$1: status $status: $output" && false
}

# matrix KIND...: most of these images must still start, or the refusals would prove nothing
matrix() {
  local kind path started=0
  for kind; do
    for path in "${PATHS[@]}"; do
      plant "$kind" "$path" && survives "$kind at $path" || return
      [[ ! -s /var/touched ]] || { echo "$kind at $path reached the host:" && cat /var/touched && return 1; }
    done
  done
  victim_is_untouched
  ((started * 4 >= $# * ${#PATHS[@]} * 3)) || { echo "only $started started" && false; }
}

# race: each path in turn is swapped, without pause, with a link to the victim
race() {
  local path started=0
  for path in "${PATHS[@]}"; do
    clear_place "$path"
    cp -a "$LOWER$VICTIM/both$path" "$place" && ln -s "$VICTIM/host$path" $ROOT/swapped
    python3 -IS -c 'import ctypes, os, sys
swap, one, other = ctypes.CDLL(None).renameat2, sys.argv[1].encode(), sys.argv[2].encode()
print(flush=True)
while True: swap(-100, one, -100, other, 2)' "$place" $ROOT/swapped >/var/racing 3>&- &
    racer=$!
    until [[ -s /var/racing ]]; do sleep 0.01; done
    survives "a race at $path"
    kill $racer && { wait $racer || true; } 2>/dev/null
    racer="" && rm /var/racing
  done
  victim_is_untouched
  ((started * 2 >= ${#PATHS[@]})) || { echo "only $started started" && false; }
}
