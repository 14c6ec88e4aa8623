#include "plan/slim_record.h"

#include "base/error.h"

namespace davit {

std::string SlimRecord::requirement() const { return "arch=" + join(targets, " arch="); }

SlimRecord read_slim_record(const std::map<std::string, std::string>& env) {
  const auto value = [&](const char* name) { return env.contains(name) ? printable(env.at(name).substr(0, 512)) : ""; };
  SlimRecord record{{}, value(kSlimSourceVariable)};
  for (const auto& term : split(value(kSlimTargetsVariable), " ")) {
    if (term.starts_with("arch=")) record.targets.push_back(cut(term, "=").second);
  }
  return record;
}

void check_slim_target(const SlimRecord& record, const std::string& compute_capability) {
  if (record.targets.empty() || compute_capability.empty() || contains(record.targets, compute_capability)) return;
  throw Error(concat("the image was slimmed for compute capability ", join(record.targets, " and "),
                     ", and lacks the code for this GPU, which has ", compute_capability),
              concat("use the original image", record.source.empty() ? "" : ", " + record.source + ",",
                     " or slim that again with --compute-capability ", compute_capability));
}

}  // namespace davit
