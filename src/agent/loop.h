#pragma once

#include "agent/exporter/exporter.h"
#include "agent/gpu_observer.h"
#include "agent/problems.h"

namespace davit {

/// What the agent takes from its surroundings. Tests put their own in its place.
struct Environment {
  std::function<Settings()> settings = [] { return load_settings(); };
  std::function<std::unique_ptr<GpuObserver>(FaultFeed&, const EventFd& wake)> gpus = observe_driver;
  std::function<Credentials()> credentials = find_credentials;
  /// How long a device is offered to nobody before it changes its mode or owner. By then the kubelet has heard, and has
  /// recorded any pod that got the device at the last instant.
  std::chrono::milliseconds settle_time = std::chrono::seconds(1);
};

/// What the parts of an agent share, on a host and in a cluster.
struct Shared {
  const Arguments& arguments;
  const EventFd& wake;
  Problems& problems;
  Status& status;
  FaultFeed& faults;
  GpuObserver& gpus;
};

/// Looks at the world once for each turn.
class Observer {
 public:
  virtual ~Observer() = default;

  /// Nothing while there is no configuration, or while the agent stands by.
  virtual std::optional<Context> observe() = 0;

  /// Whether the node is now another plugin's, so that all that this agent published must go.
  virtual bool has_lost_node() const { return false; }
};

/// The agent's one loop: it observes, and then gives each reconciler its turn.
class Loop {
 public:
  struct Part {
    std::string_view name;
    Reconciler& reconciler;
  };

  /// Reconcilers run in that order, and a later one may read what an earlier one has decided.
  Loop(const Shared& shared, Observer& observer, std::vector<Part> parts, Exporter& exporter)
      : shared_(shared), observer_(observer), parts_(std::move(parts)), exporter_(exporter) {}

  /// One turn. It does not throw.
  Requeue step();

  /// Turns until `stop` is set. `reload` makes it ask the driver again. A socket that appears in `plugin_folder` wakes
  /// it.
  void run(const EventFd& stop, const EventFd& reload, const Path& plugin_folder = {});

  /// Returns what failed.
  Strings withdraw();

 private:
  Requeue reconcile(Context& context, Strings& failures);

  const Shared shared_;
  Observer& observer_;
  const std::vector<Part> parts_;
  Exporter& exporter_;
  std::set<std::string_view> withdrawn_;
};

/// Sets the status and the problems that follow from the state of the GPUs. `working` is the state while all is well.
void report_gpu_state(const Context& context, const Shared& shared, const std::string& working);

/// The host's settings, with what the agent's configuration overrides.
Settings with_config(Settings settings, const Config& config);

}  // namespace davit
