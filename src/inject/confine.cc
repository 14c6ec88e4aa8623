#include "inject/confine.h"

#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

namespace davit {
namespace {

/// To mount, and to write among files of any owner.
constexpr uint32_t kKeptCapabilities =
    1U << CAP_SYS_ADMIN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_CHOWN;

// clang-format off
constexpr uint32_t kAllowedCalls[] = {
    SYS_openat, SYS_openat2, SYS_close, SYS_read, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_getdents64,
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_fstatfs, SYS_statfs, SYS_readlinkat, SYS_faccessat, SYS_faccessat2,
    SYS_linkat, SYS_symlinkat, SYS_unlinkat, SYS_mkdirat, SYS_renameat, SYS_renameat2, SYS_fchmod, SYS_fchmodat, SYS_fchown,
    SYS_fchownat, SYS_umask, SYS_flock, SYS_fcntl, SYS_fsync, SYS_getcwd, SYS_mount, SYS_move_mount, SYS_umount2,
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_futex, SYS_getrandom,
    SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_clock_gettime, SYS_gettimeofday, SYS_clock_nanosleep,
    SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_restart_syscall, SYS_exit, SYS_exit_group,
#ifdef __x86_64__
    SYS_open, SYS_stat, SYS_lstat, SYS_readlink, SYS_access, SYS_unlink, SYS_mkdir, SYS_rmdir, SYS_rename, SYS_chmod,
    SYS_chown, SYS_time,
#endif
};
// clang-format on

#ifdef __x86_64__
constexpr uint32_t kCallingConvention = AUDIT_ARCH_X86_64;
#else
constexpr uint32_t kCallingConvention = AUDIT_ARCH_AARCH64;
#endif

void drop_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct held[2] = {};
  if (::syscall(SYS_capget, &header, held) != 0) throw os_error("read", "the hook's capabilities");
  const __user_cap_data_struct kept[2] = {
      {held[0].effective & kKeptCapabilities, held[0].permitted & kKeptCapabilities, 0}, {}};
  if (::syscall(SYS_capset, &header, kept) != 0) throw os_error("drop", "the hook's capabilities");
}

// By hand, as libseccomp takes longer to build a filter than the hook takes to run.
void filter_calls() {
  constexpr uint8_t kCount = std::size(kAllowedCalls);
  std::vector<sock_filter> filter = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
                                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kCallingConvention, 0, kCount + 1),
                                     BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  uint8_t to_allow = kCount;
  for (const auto call : kAllowedCalls) filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, to_allow--, 0));
  // On ENOSYS libc falls back from a call that is newer than this list.
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS));
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  // Older kernels would otherwise turn on slow speculation defences, and the oldest do not know the flag. A kernel or
  // sandbox with no filters at all still starts containers.
  if (::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) != 0)
    ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}

}  // namespace

void confine_to_editing() {
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  drop_capabilities();
  filter_calls();
}

}  // namespace davit
