#include "k8s/resource_names.h"

namespace davit {
namespace {

bool is_mig_name(const std::string& name) {
  const auto parts = split(name.substr(15), ".");
  const auto is_count = [&](size_t i, std::string_view unit) {
    return i < parts.size() && parts[i].ends_with(unit) &&
           parse_number(parts[i].substr(0, parts[i].size() - unit.size()));
  };
  const size_t first = is_count(0, "c") ? 1 : 0;
  return is_count(first, "g") && first + 1 < parts.size() && has_substring(parts[first + 1], "gb") &&
         !has_substring(name, "+");
}

}  // namespace

bool is_share_of_gpu(const std::string& name) {
  return contains(Strings{"nvidia.com/gpumem", "nvidia.com/gpumem-percentage", "nvidia.com/gpucores"}, name);
}

std::string meant_resource(const std::string& name) {
  const auto plain = lower(name);
  const auto [domain, kind] = cut(plain, "/");
  if (is_share_of_gpu(name) || name == kGpuName || name == "nvidia.com/gpu.shared" || name == "nvidia.com/vgpu" ||
      name == "nvidia.com/pgpu")
    return {};
  if (kind.starts_with("mig") && has_substring(domain, "nvid")) {
    return name.starts_with("nvidia.com/mig-") && is_mig_name(name) ? "" : "nvidia.com/mig-1g.10gb";
  }
  if (domain == "nvidia.com") {
    const bool is_near = kind == "gpu" || kind == "gpus" ||
                         (kind.size() <= 4 && kind.find_first_not_of("gpu") == std::string::npos) || kind == "cpu";
    return is_near ? kGpuName : kind == "gpu-shared" || kind == "gpus.shared" ? "nvidia.com/gpu.shared" : "";
  }
  const bool bare = kind.empty() && has_substring(plain, "gpu");
  const bool like_nvidia = has_substring(plain, "nvid") ||
                           (domain.starts_with('n') && !suggest(domain, {"nvidia.com"}).empty()) ||
                           domain == "invidia.com";
  return bare || (like_nvidia && has_substring(plain, "gpu")) ? kGpuName : "";
}

bool is_gpu_resource(const std::string& name) {
  const bool is_network = has_substring(name, "rdma") || has_substring(name, "hostdev") ||
                          has_substring(name, "mlnx") || has_substring(name, "sriov");
  return (name.starts_with("nvidia.com/") && !is_network && name != "nvidia.com/priority") ||
         !meant_resource(name).empty();
}

// The chart's admission policy has the same rule, in CEL.
bool is_other_accelerator(const std::string& name) {
  return !is_gpu_resource(name) &&
         std::ranges::any_of(Strings{"gpu", "vcuda", "/tpu", "gaudi", "neuron", "ascend"},
                             [&](const auto& part) { return has_substring(lower(name), part); });
}

}  // namespace davit
