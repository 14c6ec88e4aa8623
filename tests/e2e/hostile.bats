#!/usr/bin/env bats
# The rules for touching a root filesystem. scripts/weaken.sh shows that these tests can fail.
# shellcheck disable=SC2154 # hostile.bash sets watcher and racer
source "$BATS_TEST_DIRNAME/hostile.bash"

setup() {
  node l4x4
  davit refresh
  make_hostile_image
  watch_victim
  fresh
}

teardown() { kill "$watcher" ${racer:+"$racer"}; }

fresh() {
  busybox_image
  with NVIDIA_VISIBLE_DEVICES=0
}

@test "wrapper: no link leads outside the image" { by wrapper && matrix "${LINKS[@]}"; }
@test "wrapper: no FIFO, device, huge file or wrong type holds it up" { by wrapper && matrix "${OTHERS[@]}"; }
@test "wrapper: a racing process gains nothing" { by wrapper && race; }

@test "CDI: no link leads outside the image" { by cdi && matrix "${LINKS[@]}"; }
@test "CDI: no FIFO, device, huge file or wrong type holds it up" { by cdi && matrix "${OTHERS[@]}"; }
@test "CDI: a racing process gains nothing" { by cdi && race; }

@test "live: no link leads outside the image" { by live && matrix "${LINKS[@]}"; }
@test "live: no FIFO, device, huge file or wrong type holds it up" { by live && matrix "${OTHERS[@]}"; }
@test "live: a racing process gains nothing" { by live && race; }

@test "NVIDIA's hooks: no link leads outside the image, and no FIFO holds them up" { by nvidia-hooks && matrix absolute magic fifo; }

@test "without openat2: no link leads outside the image" { by wrapper && without_openat2 && matrix absolute escaping magic loop; }
@test "without openat2: a racing process gains nothing" { by wrapper && without_openat2 && race; }

@test "a link into a writable volume leads no write there" {
  mkdir -p /var/volume $ROOT/data && volume /var/volume /data
  rm -r ${ROOT:?}/etc && ln -s /data $ROOT/etc && ln -s /data $ROOT/usr
  run -0 start '/gpu-check load libc.so.6'
  same "$(ls -A /var/volume)" ""
  logged "as it is: it is in a writable volume"
}

@test "the kernel's files are not read for an image" {
  with CUDA_DEVICE_MEMORY_LIMIT=1g
  ln -s /proc/version $ROOT/etc/ld.so.preload
  run -0 start 'cat /etc/ld.so.preload'
  says libdavit-limit.so
  never_says Linux
}

@test "a file that the image shares by a hard link is not written through" {
  echo /secret >$BUNDLE/outside
  mkdir $BUNDLE/plain && cp -a $ROOT/. $BUNDLE/plain && ln $BUNDLE/outside $BUNDLE/plain/etc/ld.so.cache
  spec '.root.path = "plain"'
  run -0 start '/gpu-check cuda'
  same "$(<$BUNDLE/outside)" /secret
}

@test "what is parsed is bounded: an oversized file is refused by name" {
  for path in /etc/ld.so.cache /etc/ld.so.conf /.davit/links; do
    fresh
    mkdir -p $ROOT/.davit && truncate -s 1T $ROOT$path
    run -1 start true
    says "$path is larger than the limit"
  done
}

@test "an ld.so.conf that includes thousands of files is refused" {
  mkdir $ROOT/etc/parts && touch $ROOT/etc/parts/{1..2000}.conf
  echo 'include /etc/parts/*.conf' >$ROOT/etc/ld.so.conf
  run -1 start true
  says "passes the limit of 256 files"
}

@test "a damaged cache and an ld.so.conf that includes itself are survived" {
  head -c 4096 /dev/urandom | cat <(printf glibc-ld.so.cache1.1) - >$ROOT/etc/ld.so.cache
  echo 'include /etc/*.conf ld.so.conf' >$ROOT/etc/ld.so.conf
  run -0 start '/gpu-check cuda'
  logged "ld.so.cache is damaged"
}

@test "the image never picks the source of a mount" {
  mkdir -p $ROOT/usr/local/cuda/compat $ROOT/usr/bin
  davit-sim install 580.65.06 --compat $ROOT
  ln -s $VICTIM/host/usr/bin/nvidia-smi $ROOT/usr/local/cuda/compat/libnvidia-nvvm.so.580.65.06
  echo stale >$ROOT/usr/bin/nvidia-smi
  run -0 start 'cat /proc/self/mountinfo'
  # Beyond runc's own and davit's generated files there are the store, the sockets and what covers the stale program.
  same "$(awk '$5 != "/" && $5 !~ /^\/(proc|sys|dev|tmp|.davit\/scratch|etc\/nvidia)/ { sub(/.*\/drivers\/[^\/]*/, "STORE", $4); print $5 "=" $4 }' <<<"$output" | xargs)" \
    "/.davit/driver=STORE /run/nvidia-persistenced/socket=/nvidia-persistenced/socket /usr/lib/davit-driver/driver=STORE /usr/bin/nvidia-smi=STORE/utility/nvidia-smi"
}

# trace_hook ROUTE WORD: what the hook that has that word in its arguments does, under a hostile environment
trace_hook() {
  by "$1"
  mkdir $ROOT/sbin && cp /bin/busybox $ROOT/sbin/ldconfig
  with LD_PRELOAD=./evil.so LD_AUDIT=./evil.so PATH=./evil:/sbin:/bin GLIBC_TUNABLES=evil TMPDIR=evil XDG_RUNTIME_DIR=evil \
    DAVIT_CONFIG=./evil.toml DAVIT_ADDED=evil NVIDIA_CTK_CONFIG_FILE_PATH=evil XDG_CONFIG_HOME=evil
  spec '.process.args = ["/bin/true"]'
  strace -ff -v -s 20 -e 'trace=!read,write' -o $BUNDLE/trace "$RUNTIME" run --bundle $BUNDLE test </dev/null
  run -0 sed -n "/^execve.*\"$2\"/,/^+++/p" "$(grep -l "^execve.*\"$2\"" $BUNDLE/trace.*)"
}

@test "the hook is static, has its own environment, leaves the image at once and runs nothing" {
  readelf -l /usr/bin/davit-runtime >$BUNDLE/segments
  run ! grep INTERP $BUNDLE/segments
  for route in wrapper:prepare-root cdi:prepare-root live:prestart; do
    trace_hook "${route%:*}" "${route#*:}"
    [[ $route == live:* || ${lines[0]} == *'], ["LC_ALL=C"'* ]]
    never_says evil
    same "$(grep -cE '^(execve|clone|clone3|v?fork)\(' <<<"$output")" 1
    same "$(grep -E '^(open|chdir)' <<<"$output" | head -2 | cut -d= -f1 | xargs)" "openat(AT_FDCWD, ., O_RDONLY|O_CLOEXEC|O_PATH) chdir(/)"
  done
}

@test "the hook is confined before it edits the image, and its filter refuses nothing that it needs" {
  for route in wrapper:prepare-root live:prestart nvidia-hooks:update-ldcache; do
    trace_hook "${route%:*}" "${route#*:}"
    same "$(grep -oE '^(capset|seccomp|symlinkat|mount|renameat)\(' <<<"$output" | head -2 | xargs)" "capset( seccomp("
    says "permitted=1<<CAP_CHOWN|1<<CAP_DAC_OVERRIDE|1<<CAP_FOWNER|1<<CAP_SYS_ADMIN, inheritable=0}) = 0"
    grep -E '^seccomp.* = 0$' <<<"$output"
    never_says "= -1 ENOSYS"
  done
}
