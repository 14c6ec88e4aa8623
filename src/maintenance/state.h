#pragma once

// What davit-controller and a node's agent tell each other. All of it is on the Node, so either may be killed at any
// moment. Each annotation has one writer.

#include "base/clock.h"
#include "base/json.h"

namespace davit {

constexpr const char* kMaintenanceAnnotation = "davit.dev/upkeep";  ///< the controller's
constexpr const char* kReportAnnotation = "davit.dev/report";       ///< the agent's
constexpr const char* kRetryAnnotation = "davit.dev/retry";         ///< a person's
constexpr const char* kSkipLabel = "davit.dev/skip-upkeep";
constexpr const char* kContainerLabel = "davit.dev/driver-container";  ///< picks the driver's DaemonSet by image tag
constexpr const char* kMaintenanceTaint = "davit.dev/upkeep";
constexpr const char* kStartupTaint = "davit.dev/unvalidated";
/// Set to true, these keep Karpenter and Cluster Autoscaler from removing a node that davit has emptied.
constexpr const char* kAutoscalerGuards[] = {"karpenter.sh/do-not-disrupt",
                                             "cluster-autoscaler.kubernetes.io/scale-down-disabled"};
constexpr const char* kHaltsAnnotation = "davit.dev/halts";       ///< on the controller's ConfigMap
constexpr const char* kEvictAtAnnotation = "davit.dev/evict-at";  ///< on a pod

enum class Work { kNone, kReset, kReboot, kDriver, kValidate };
enum class Phase { kNotice, kEvict, kWork, kStuck };
enum class Ending { kNone, kDone, kFailed, kPostponed };

std::string name_of(Work work);
inline bool is_repair(Work work) { return work == Work::kReset || work == Work::kReboot; }

/// Such as 550.163.01. Only such text reaches a command or an image's name.
bool is_driver_version(std::string_view text);
/// A version, a dash and a system such as ubuntu22.04.
bool is_driver_tag(std::string_view text);

struct DriverChoice {
  std::string version;
  std::string tag;  ///< of the driver container's image; empty for a driver on the host

  std::string name() const { return tag.empty() ? version : tag; }
  auto operator<=>(const DriverChoice&) const = default;
};

struct NodeReport {
  std::string boot;
  bool installs = false;    ///< whether its configuration has a way to install a driver
  std::string driver;       ///< the loaded module's version; empty if there is none
  std::string last_driver;  ///< the same, but it outlasts the module
  int gpu_count = 0;        ///< of those that work

  Work need = Work::kNone;
  Strings gpus;
  std::string cause;
  bool can_reboot = false;  ///< with a need: whether its configuration has a command for that
  std::string unmet;        ///< the GPUs that need a reboot which it cannot do, with their causes

  int64_t order = 0;  ///< the one for which it has withheld the GPUs, and which the rest is about
  Strings pods;       ///< NAMESPACE/NAME of those that hold the order's GPUs, or else the need's
  Strings monitors;   ///< the same, of those that only have the driver open
  std::string step;
  bool released = false;  ///< nothing holds the driver, so its container may be changed
  Ending ending = Ending::kNone;
  std::string message;

  bool operator==(const NodeReport&) const = default;
};

struct WorkOrder {
  int64_t id = 0;
  Work work = Work::kNone;
  Phase phase = Phase::kNotice;
  int64_t since = 0;  ///< when the phase began, in Unix seconds
  int64_t evict_at = 0;
  bool is_idle = false;  ///< the node serves no GPU, so it takes nothing from the budget
  Strings gpus;
  std::string cause;
  std::string boot;  ///< the one in which the work began
  int gpu_count = 0;
  DriverChoice from;
  DriverChoice to;
  bool is_rollback = false;
  std::string note;  ///< why it is stuck

  bool has_begun() const { return phase >= Phase::kWork; }
  bool cordons() const { return work != Work::kReset && !is_idle; }
  const DriverChoice& goal() const { return is_rollback ? from : to; }
  /// Such as "reset of GPU-5f3c...".
  std::string title() const;
  bool operator==(const WorkOrder&) const = default;
};

struct PastWork {
  Work work = Work::kNone;
  Ending ending = Ending::kNone;
  int64_t time = 0;
  Strings gpus;
  std::string message;

  bool operator==(const PastWork&) const = default;
};

struct MaintenanceRecord {
  int64_t last_id = 0;
  std::optional<WorkOrder> order;
  bool cordoned = false;  ///< by the controller
  PastWork last;
  DriverChoice halt;  ///< a driver that failed here, and so is rolled out nowhere
  std::string halt_reason;
  std::string taint;  ///< the key of the taint that it has set, if that is not kMaintenanceTaint
  Strings guards;     ///< those of kAutoscalerGuards that it has set

  bool operator==(const MaintenanceRecord&) const = default;
};

/// A copy of a node's halt, which outlasts the Node.
struct Halt {
  DriverChoice driver;
  std::string node;
  std::string uid;
  std::string reason;

  bool operator==(const Halt&) const = default;
};
using Halts = std::vector<Halt>;

std::string to_annotation(const Halts& halts);
/// Nothing if the text is damaged or of another format. Empty text has none.
std::optional<Halts> read_halts(std::string_view text);

std::string to_annotation(const NodeReport& report);
std::string to_annotation(const MaintenanceRecord& record);

/// Nothing if the text is absent, damaged, too long or of another format. A report may be hostile.
std::optional<NodeReport> read_report(std::string_view text);
/// Empty text is an empty record.
std::optional<MaintenanceRecord> read_record(std::string_view text);

}  // namespace davit
