#include "health/cuda_child.h"

#include "base/file.h"
#include "base/process.h"
#include "host/cuda_abi.h"
#include "host/nvml.h"
#include "host/programs.h"

namespace davit {

CudaLibrary find_cuda(const Driver& driver) {
  CudaLibrary cuda;
  Strings folders;
  Strings preloaded;
  const auto consider = [&](const Path& source) {
    const auto name = name_of(source);
    const auto stem = library_stem(name);
    add_once(folders, parent_of(source));
    if (stem == "libcuda" && cuda.path.empty()) cuda.path = source;
    // libcuda asks for its compilers by their sonames, for which the store has no links.
    if (contains(Strings{"libnvidia-ptxjitcompiler", "libnvidia-nvvm", "libnvidia-gpucomp"}, stem))
      preloaded.push_back(source);
  };
  for (const auto& file : driver.files) {
    if (file.kind == DriverFile::Kind::kLibrary && file.abi == kNativeAbi) consider(file.source);
  }
  for (const auto& file : driver.fixed_files) {
    if (file.role == FixedFile::Role::kLibrary) consider(file.source);
  }
  if (cuda.path.empty()) return {};
  preloaded.push_back(cuda.path);
  cuda.env = {library_path_variable(folders), "LD_PRELOAD=" + join(preloaded, ":"), "CUDA_CACHE_DISABLE=1"};
  return cuda;
}

std::optional<bool> cuda_finds_fabric_ready(const Driver& driver, std::chrono::seconds timeout) {
  const auto cuda = find_cuda(driver);
  if (cuda.path.empty()) return std::nullopt;
  Child probe({sibling_program("davit-probe"), "--no-launch", "--json"}, cuda.env, Child::Stderr::kDiscarded);
  const auto report = Json::parse(probe.read_line(timeout).value_or(""), nullptr, false);
  if (number_at(report, {"cuda_error"}) == cuda::kSystemNotReady) return false;
  const bool is_past_it = at(report, {"ok"}) == true || number_at(report, {"cuda_error"}) == cuda::kNoDevice;
  return is_past_it ? std::optional(true) : std::nullopt;
}

bool fabric_manager_runs() {
  // The kernel keeps 15 characters of a name.
  return std::ranges::any_of(list_folder("/proc"), [](const std::string& name) {
    return parse_number(name) && read_value(concat("/proc/", name, "/comm")) == "nv-fabricmanage";
  });
}

}  // namespace davit
