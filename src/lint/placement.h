#pragma once

// Where a pod can land, and whether its images run there.

#include "image/verdict.h"
#include "k8s/pod.h"
#include "lint/item.h"
#include "lint/rules.h"

namespace davit {

/// The parts of a pod's spec that choose its node. It has no containers.
k8s::Pod read_placement(const Item& spec);

/// What the scheduler makes of a node for a pod that needs `requests`: empty if it fits. Pods already there are not
/// counted.
std::string why_not_on(const k8s::Node& node, const k8s::Pod& pod, const k8s::Resources& requests);

/// A cluster and images to hold manifests against. Each image is read once, and only if a manifest needs it.
class Fleet {
 public:
  std::vector<ClusterNode> nodes;  ///< none if there is no cluster to join

  /// `NAME=SOURCE`, or a source that knows its own names.
  void add_image(const std::string& argument);

  /// Reports the nodes among `landing` on which `image` does not run.
  void check_image_on(const std::vector<const ClusterNode*>& landing, const Item& image, const std::string& subject,
                      FileFindings& out);

 private:
  struct Judged {
    Findings faults;                      ///< errors, wherever it runs
    std::map<Target, Findings> failures;  ///< errors on each kind of node
  };

  Judged judged(const Image& image) const;
  const Judged* find(const std::string& name);

  std::map<std::string, std::string> sources_;
  std::map<std::string, std::optional<Judged>> images_;
};

}  // namespace davit
