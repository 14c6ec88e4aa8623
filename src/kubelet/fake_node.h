#pragma once

#include "kubelet/device_plugin.h"
#include "kubelet/dra_plugin.h"

namespace davit {

/// A kubelet with pods, for tests of the whole agent. It watches every plugin that registers, admits pods, keeps the
/// checkpoint and the pods' folders, lists pod resources, and calls the DRA driver. One thread drives it.
class FakeNode {
 public:
  struct Pod {
    std::string name;  ///< also its uid, in the namespace `ml`
    std::string resource;
    bool is_init = false;  ///< whether the container that has the devices is an init container
    Strings ids = {};
    std::map<std::string, std::string> env = {};
  };

  /// Its plugins' socket is `host_root`/kubelet/device-plugins/kubelet.sock, wherever its own `root` is.
  FakeNode(const Path& host_root, const Path& root);
  ~FakeNode();

  /// Attaches to the plugins that have registered since the last call.
  void attach();
  void restart();
  void refuse_registration(const std::string& resource);

  enum class Listing { kAllPods, kFails, kOnlyStaticPods };
  void set_listing(Listing listing);

  /// As last heard; none once the stream has ended.
  std::vector<PluginDevice> devices(const std::string& resource) const;

  /// Gives the pod `count` free devices, starting the search at `offset`. Null if there are too few, or Allocate fails.
  const Pod* admit(Pod pod, size_t count, size_t offset = 0);
  /// PreStartContainer; returns the refusal.
  std::string start(const std::string& name);
  /// The checkpoint keeps the pod until the next admission, as the real one does.
  void end(const std::string& name);

  /// Returns the refusal.
  std::string prepare(const ClaimName& claim);
  std::string unprepare(const ClaimName& claim);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace davit
