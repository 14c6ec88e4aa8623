#pragma once

// Taking back GPUs that pods hold and do not use. Each agent reports its idle pods, and the controller decides.

#include <map>

#include "base/config_value.h"
#include "maintenance/node.h"

namespace davit {

constexpr const char* kIdleReportAnnotation = "davit.dev/idle";
constexpr const char* kIdleNoticeAnnotation = "davit.dev/idle-until";
constexpr const char* kKeepIdleAnnotation = "davit.dev/keep-idle";

/// Times are in seconds.
struct IdlePolicy {
  int64_t after = 0;
  int64_t notice = 900;
  bool scales = false;
  bool dry_run = false;
};

struct IdleConfig {
  std::map<std::string, IdlePolicy> namespaces;
  /// Null if the namespace has none. `*` stands for any other.
  const IdlePolicy* policy_of(const std::string& name_space) const;
};

/// The section `idle`. A wrong value is BadInput.
IdleConfig read_idle_config(const ConfigValue& section);

/// For how many seconds each pod has surely used none of its GPUs, by NAMESPACE/NAME.
using IdleReport = std::map<std::string, int64_t>;
std::string to_annotation(const IdleReport& report);
/// Empty if it is damaged or of a later format.
IdleReport read_idle_report(const std::string& annotation);

struct IdlePod {
  NodePod pod;
  bool is_exempt = false;
  std::optional<int64_t> notice_until = {};  ///< Unix time; 0 if its owner has written something else there
  int64_t started = 0;
};

struct IdleMove {
  enum class Kind { kNone, kWithdraw, kKeep, kRehearse, kNotice, kTakeBack };
  Kind kind = Kind::kNone;
  std::string why_kept = {};
};

/// `idle_seconds` is from the report that the controller heard at `heard`, which is 0 if it cannot tell when.
IdleMove next_idle_move(const IdlePod& idle, const IdlePolicy* policy, std::optional<int64_t> idle_seconds,
                        int64_t heard, const MaintenanceConfig& repair, int64_t now);

}  // namespace davit
