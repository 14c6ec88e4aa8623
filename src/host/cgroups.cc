#include "host/cgroups.h"

#include "base/file.h"

namespace davit {
namespace {

constexpr size_t kIdLength = 64;

std::string cgroups_of(int pid) { return read_value(concat("/proc/", pid, "/cgroup")); }

std::string engine_of(std::string_view prefix, std::string_view parent) {
  if (prefix.ends_with("docker-") || parent == "docker") return "docker";
  if (prefix.ends_with("libpod-")) return "podman";
  if (prefix.ends_with("crio-")) return "cri-o";
  return has_substring(prefix, "containerd") || has_substring(prefix, "nerdctl") ? "containerd" : "unknown";
}

}  // namespace

bool is_container_id(std::string_view text) {
  return text.size() == kIdLength && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::vector<CgroupContainer> containers_in(std::string_view cgroups) {
  std::vector<CgroupContainer> found;
  for (const auto& line : split(cgroups, "\n")) {
    std::string parent;
    for (auto part : split(cut(cut(line, ":").second, ":").second, "/")) {
      if (part.ends_with(".scope")) part.resize(part.size() - 6);
      const auto start = part.size() - std::min(part.size(), kIdLength);
      const auto prefix = part.substr(0, start);
      const auto id = part.substr(start);
      const bool is_apart = prefix.empty() || prefix.ends_with('-') || prefix.ends_with(':');
      if (is_container_id(id) && is_apart && !prefix.ends_with("conmon-") && found.size() < 8 &&
          std::ranges::count(found, id, &CgroupContainer::id) == 0) {
        found.push_back({engine_of(prefix, parent), id});
      }
      parent = part;
    }
  }
  return found;
}

std::vector<CgroupContainer> containers_of(int pid) { return containers_in(cgroups_of(pid)); }

std::string pod_uid_in(std::string_view cgroups) {
  // The first match, as a pod that manages cgroups of its own chooses the names below it.
  const auto below = cgroups.substr(std::min(cgroups.find("kubepods"), cgroups.size()));
  for (size_t at = below.find("pod"); at != std::string_view::npos; at = below.find("pod", at + 1)) {
    const auto rest = below.substr(at + 3, 36);
    const auto length = std::min(rest.find_first_not_of("0123456789abcdef-_"), rest.size());
    if (length >= 32) return join(split(rest.substr(0, length), "_"), "-");
  }
  return {};
}

std::string pod_uid_of(int pid) { return pod_uid_in(cgroups_of(pid)); }

}  // namespace davit
