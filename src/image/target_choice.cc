#include "image/target_choice.h"

#include "base/error.h"
#include "host/discover.h"

namespace davit {

constexpr const char* kLabelRemedy = "install davit's chart, or NVIDIA's GPU Feature Discovery";

NamedTargets cluster_targets(const std::vector<ClusterNode>& nodes, Findings& findings) {
  NamedTargets targets;
  Strings unlabelled;
  for (const auto& node : nodes) {
    if (node.target) targets.emplace_back(node.name, *node.target);
    if (node.has_gpus() && (!node.target || !node.target->sm || node.target->cuda.empty()))
      unlabelled.push_back(node.name);
  }
  if (!unlabelled.empty()) {
    findings.push_back({"target-unknown", Severity::kWarning, "some GPU nodes lack the labels to judge them by",
                        kLabelRemedy, first_few(unlabelled)});
  }
  if (targets.empty()) throw BadInput("no node has labels that describe a GPU", kLabelRemedy);
  return targets;
}

std::set<unsigned> cluster_capabilities(const std::vector<ClusterNode>& nodes) {
  std::set<unsigned> found;
  for (const auto& node : nodes) {
    if (!node.has_gpus()) continue;
    if (!node.target || !node.target->sm)
      throw BadInput(concat("the node ", quote(node.name), " has GPUs, and no label for their compute capability"),
                     kLabelRemedy);
    found.insert(node.target->sm);
  }
  if (found.empty()) throw BadInput("no node has labels that describe a GPU", kLabelRemedy);
  return found;
}

NamedTargets local_targets(const TargetOverrides& given, Findings& findings) {
  const bool names_gpu = given.gpu || given.compute_capability;
  std::vector<Target> kinds;
  Strings why_none;
  try {
    if (!names_gpu || !given.driver) kinds = targets_of(discover(load_settings(), Freshness::kRecent));
  } catch (const Error& error) {
    why_none = {error.what()};
  }
  if (kinds.empty()) kinds.emplace_back();
  NamedTargets targets;
  for (auto& target : kinds) {
    if (names_gpu) target = {target.driver, target.cuda, {}, 0, {}, {}, target.user_space};
    if (given.driver) target.set_driver(*given.driver);
    if (given.gpu) target.set_gpu(*given.gpu);
    if (given.compute_capability) target.set_compute_capability(*given.compute_capability);
    if (given.architecture) target.architecture = *given.architecture;
    targets.emplace_back("", target);
  }
  if (const auto& target = kinds[0]; target.cuda.empty() || !target.sm) {
    findings.push_back({"target-unknown", Severity::kWarning,
                        concat("the image was not held against ",
                               target.sm             ? "a driver"
                               : target.cuda.empty() ? "a driver or a GPU"
                                                     : "a GPU",
                               ", as this host shows none"),
                        "describe the node with --driver and --gpu or --compute-capability, or use --cluster",
                        why_none});
  }
  return targets;
}

}  // namespace davit
