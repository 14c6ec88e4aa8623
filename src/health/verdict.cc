#include "health/verdict.h"

namespace davit {

std::string HealthReport::why_unknown(const Gpu& gpu) const {
  if (!gpu.problem.empty()) return gpu.problem;
  if (const auto reason = unknown.find(gpu.uuid); reason != unknown.end()) return reason->second;
  return gpu.uuid.empty() ? "NVML does not describe it" : "";
}

std::string_view HealthReport::state_of(const Gpu& gpu) const {
  auto worst = Action::kIgnore;
  for (const auto& verdict : verdicts) {
    if (verdict.gpu == gpu.uuid) worst = std::max(worst, verdict.action);
  }
  if (worst < Action::kReset && !why_unknown(gpu).empty()) return "unknown";
  return worst == Action::kIgnore ? "healthy" : name_of(worst);
}

}  // namespace davit
