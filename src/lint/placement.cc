#include "lint/placement.h"

#include "base/error.h"
#include "image/report.h"
#include "k8s/resource_names.h"

namespace davit {
namespace {

using NodeList = std::vector<const ClusterNode*>;

Json to_document(const Item& item) {
  if (item.kind == Item::Kind::kText) return item.text;
  if (item.kind != Item::Kind::kMap) {
    auto list = item ? Json::array() : Json();
    for (const auto& child : item) list.push_back(to_document(child));
    return list;
  }
  // Json looks up each key as it is added, which would take too long for a map of a million.
  std::map<std::string, const Item*> children;
  for (const auto& child : item) children[child.key] = &child;
  Json::object_t members;
  members.reserve(children.size());
  for (const auto& [key, child] : children) members.emplace_back(key, to_document(*child));
  return members;
}

std::string quoted_list(const std::set<std::string>& values) { return to_text(Json(values)); }

/// Lines of `matchExpressions` that admit every good node and no bad one. Properties come first, as they also hold for
/// nodes that join later.
std::string expressions_between(const NodeList& good, NodeList bad, bool driver_first) {
  Strings keys = {"davit.dev/compute-capability", "nvidia.com/gpu.compute.major", "nvidia.com/gpu.compute.minor"};
  keys.insert(driver_first ? keys.begin() : keys.end(),
              {"davit.dev/cuda-version", "nvidia.com/cuda.driver-version.major", "nvidia.com/cuda.driver.major"});
  keys.insert(keys.end(), {"kubernetes.io/arch", "nvidia.com/gpu.product"});
  std::string lines;
  for (const auto& key : keys) {
    std::set<std::string> values;
    for (const auto* node : good) values.insert(node->label(key));
    if (values.contains("")) continue;
    if (std::erase_if(bad, [&](const auto* node) { return !values.contains(node->label(key)); }) == 0) continue;
    lines += concat("\n            - {key: ", key, ", operator: In, values: ", quoted_list(values), "}");
  }
  std::set<std::string> hosts;
  for (const auto* node : bad) {
    const auto host = node->label("kubernetes.io/hostname");
    hosts.insert(host.empty() ? node->name : host);
  }
  return hosts.empty() ? lines
                       : concat(lines, "\n            - {key: kubernetes.io/hostname, operator: NotIn, values: ",
                                quoted_list(hosts), "}");
}

Findings only_errors(Findings findings) {
  std::erase_if(findings, [](const Finding& finding) { return finding.severity != Severity::kError; });
  return findings;
}

Strings names_of(const NodeList& nodes) {
  Strings names;
  for (const auto* node : nodes) names.push_back(node->name);
  return first_few(names);
}

}  // namespace

k8s::Pod read_placement(const Item& spec) {
  Json pod;
  for (const auto* key : {"nodeName", "nodeSelector", "affinity", "tolerations"})
    pod["spec"][key] = to_document(spec[key]);
  return k8s::Pod::parse(pod);
}

std::string why_not_on(const k8s::Node& node, const k8s::Pod& pod, const k8s::Resources& requests) {
  const bool is_bound = !pod.node_name.empty();
  if (is_bound && pod.node_name != node.name) return "nodeName is another";
  for (const auto& [name, count] : requests) {
    const auto offered = node.allocatable.of(name);
    // HAMi's scheduler counts its memory and cores itself.
    if (!is_share_of_gpu(name) && offered < count) return concat("it offers ", offered.value(), " ", name);
  }
  if (const auto* label = first_unmet(pod.node_selector, node))
    return concat("it lacks the label ", label->key, "=", label->values[0]);
  if (!pod.affinity_admits(node)) return "the affinity leaves it out";
  for (const auto& taint : node.taints) {
    // Kubernetes's own taints, such as a cordon's, will pass.
    if (taint.is_builtin() || (is_bound && taint.effect == "NoSchedule")) continue;
    if (pod.is_repelled_by(taint)) return "it has the taint " + taint.key;
  }
  return {};
}

Fleet::Judged Fleet::judged(const Image& image) const {
  const Contents contents(image);
  Judged result{only_errors(check_image(contents)), {}};
  for (const auto& node : nodes) {
    if (node.target && !result.failures.contains(*node.target))
      result.failures[*node.target] = only_errors(judge(contents, *node.target).findings);
  }
  return result;
}

void Fleet::add_image(const std::string& argument) {
  if (const auto [name, source] = cut(argument, "="); !source.empty() && !exists(argument)) {
    sources_[full_reference(name)] = source;
    return;
  }
  const auto image = read_image_showing_progress(argument, {});
  auto names = image.tags;
  if (!exists(argument) && argument != "-")
    names.push_back(argument.starts_with("docker://") ? argument.substr(9) : argument);
  if (names.empty())
    throw BadInput(concat("the image ", argument, " has no name"),
                   "give the one that the manifests use: --image NAME=" + argument);
  const auto result = judged(image);
  for (const auto& name : names) images_[full_reference(name)] = result;
}

const Fleet::Judged* Fleet::find(const std::string& name) {
  const auto [entry, is_new] = images_.try_emplace(full_reference(name));
  auto& [reference, result] = *entry;
  if (is_new && sources_.contains(reference)) result = judged(read_image_showing_progress(sources_.at(reference), {}));
  return result ? &*result : nullptr;
}

void Fleet::check_image_on(const NodeList& landing, const Item& image, const std::string& subject, FileFindings& out) {
  if (image.text.empty() || (images_.empty() && sources_.empty())) return;
  const auto* result = find(image.text);
  if (!result) {
    return out.add(image.line, {"image-not-inspected", Severity::kNote,
                                concat("the image ", quote(image.text), " was not given, so it was not inspected"),
                                "add --image NAME=SOURCE for it"});
  }
  for (const auto& fault : result->faults) {
    auto evidence = fault.evidence;
    evidence.push_back("davit image inspect calls this " + fault.id);
    out.add(image.line, {"image-faulty", Severity::kError, concat("in the image of ", subject, ", ", fault.message),
                         fault.remedy, evidence});
  }

  NodeList good;
  NodeList bad;
  std::map<Target, NodeList> bad_by_kind;
  for (const auto* node : landing) {
    if (!node->target) continue;
    const bool runs = result->failures.at(*node->target).empty();
    (runs ? good : bad).push_back(node);
    if (!runs) bad_by_kind[*node->target].push_back(node);
  }
  if (bad.empty()) return;
  Strings evidence;
  std::set<std::string> causes;
  std::string remedy;
  for (const auto& [target, some] : bad_by_kind) {
    for (const auto& failure : result->failures.at(target)) {
      evidence.push_back(concat(join(names_of(some), ", "), " (", target.describe(), "): ", failure.message));
      if (!failure.evidence.empty()) evidence.push_back("  " + failure.evidence[0]);
      causes.insert(failure.id);
      remedy = "it runs on no node of this cluster; " + failure.remedy;
    }
  }
  const bool can_stay = !good.empty();
  for (const auto& node : nodes) {
    if (!can_stay && node.target && result->failures.at(*node.target).empty()) good.push_back(&node);
  }
  const bool no_kernel = causes.contains("no-kernel-image") || causes.contains("slimmed-for-other-gpu");
  if (!good.empty()) {
    remedy = concat(can_stay ? "keep it on " : "it cannot reach the nodes where it runs; move it to ",
                    join(names_of(good), ", "),
                    " with this, added to each term if it has some:\n"
                    "affinity:\n  nodeAffinity:\n    requiredDuringSchedulingIgnoredDuringExecution:\n      "
                    "nodeSelectorTerms:\n        - matchExpressions:",
                    expressions_between(good, bad, !no_kernel));
  }
  out.add(image.line, {"image-fails-on-nodes", Severity::kError,
                       concat(subject, " can land on ", join(names_of(bad), ", "), ", where its image ",
                              no_kernel && causes.size() == 1 ? "has no kernel" : "does not run"),
                       remedy, evidence});
}

}  // namespace davit
