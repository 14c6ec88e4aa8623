#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "base/path.h"
#include "base/text.h"

namespace davit {

/// The incumbent's, so that its claims work unchanged.
constexpr const char* kDraDriver = "gpu.nvidia.com";

struct ClaimName {
  std::string name_space;
  std::string name;
  std::string uid;

  std::string label() const { return concat("claim ", name_space, "/", name); }
};

struct PreparedDevice {
  std::string request;
  std::string name;
  std::string cdi_device;
  std::string share_id;
};

/// Serves claims to the kubelet.
class DraPlugin {
 public:
  /// These are called from any thread. The first two refuse one claim by throwing.
  struct Handlers {
    std::function<std::vector<PreparedDevice>(const ClaimName&)> prepare;
    std::function<void(const ClaimName&)> unprepare;
    std::function<void()> on_registration;
  };
  /// What is wrong with each device, by its name; empty for one that is healthy.
  using Health = std::map<std::string, std::string>;

  DraPlugin(const Path& kubelet_root, std::string pool, Handlers handlers);
  ~DraPlugin();

  /// Listens unless it does already, and returns whether the kubelet has taken the driver. It throws if the kubelet has
  /// refused it, or another program serves under its name.
  bool keep_registered();
  void stop();

  /// Safe from any thread.
  void report(Health health);

 private:
  struct Listener;

  const Path registration_socket_;
  const Path socket_;
  const std::string pool_;
  const Handlers handlers_;
  std::mutex mutex_;  ///< for `health_`, and for a change of `listener_`
  Health health_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace davit
