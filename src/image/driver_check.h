#pragma once

#include "diagnose/finding.h"
#include "image/image.h"
#include "image/target.h"

namespace davit {

/// Holds a cluster's running GPU containers against another driver, by the rules of image inspection.
class DriverCheck {
 public:
  struct Source {
    std::string name;
    std::string digest;  ///< may be empty
    std::string architecture;
    auto operator<=>(const Source&) const = default;
  };

  /// Nothing for an image that is not to be read. It may throw an Error.
  using Reader = std::function<std::optional<Image>(const Source&)>;

  /// A wrong version is BadInput.
  explicit DriverCheck(const std::string& version);

  /// Before its pods. Pods on other nodes are passed over.
  void add_node(const ClusterNode& node);
  void add_pod(const Json& pod);
  /// Adds the live cluster's nodes, or with `is_meant` some of them, and their running pods.
  void add_cluster(const std::function<bool(const Json& node)>& is_meant);

  /// Reads each image once.
  Findings findings(const Reader& read) const;
  size_t containers() const { return containers_; }

 private:
  struct Use {
    Target target;
    std::map<std::string, std::string> env;
    auto operator<=>(const Use&) const = default;
  };
  using Uses = std::map<Use, Strings>;  ///< and the containers of each

  void judge_image(const Source& source, const Uses& uses, const Reader& read, Findings& findings) const;

  std::string version_;
  std::map<std::string, Target> nodes_;
  std::map<Source, Uses> images_;
  size_t containers_ = 0;
};

/// The CUDA version that an image's name shows, as nvidia/cuda:12.4.1-base, app:cuda12.4 and app:cu124 do; or empty.
std::string cuda_in_name(const std::string& image);

/// Reads the images given as NAME=SOURCE from there, and with `fetches` all others from their registries.
DriverCheck::Reader image_reader(const Strings& named_sources, bool fetches);

}  // namespace davit
