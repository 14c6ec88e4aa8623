#include "host/programs.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/process.h"
#include "host/limit_files.h"

namespace davit {
namespace {

Path program_folder;
std::string_view carried_nvml;

Fd in_memory(std::string_view bytes) {
  const Fd file(::memfd_create("davit-nvml", MFD_CLOEXEC));
  if (!file) throw os_error("make a copy of", "davit-nvml");
  file.write_all(bytes, "a copy of davit-nvml");
  return Fd::open(file.proc_path(), O_RDONLY);  // a file that is open for writing cannot be run
}

}  // namespace

Path sibling_program(std::string_view name) {
  return under(program_folder.empty() ? parent_of(own_program()) : program_folder, name);
}

void use_programs_in(const Path& folder) { program_folder = folder; }

Path limit_library() {
  const auto beside = sibling_program(limit::kLibraryName);
  return exists(beside) ? beside : concat(parent_of(parent_of(beside)), "/lib/davit/", limit::kLibraryName);
}

Path hook_program() {
  const auto own = own_program();
  const auto beside = sibling_program("davit-runtime");
  return name_of(own).starts_with("nvidia-") && !exists(beside) ? own : beside;
}

Path nvml_program() {
  auto beside = sibling_program("davit-nvml");
  if (carried_nvml.empty() || exists(beside)) return beside;
  static const Fd kCopy = in_memory(carried_nvml);
  return concat("/proc/", read_link("/proc/self").value_or("self"), "/fd/", kCopy.get());
}

void carry_nvml_program(std::string_view bytes) { carried_nvml = bytes; }

}  // namespace davit
