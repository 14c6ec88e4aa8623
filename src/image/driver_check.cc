#include "image/driver_check.h"

#include "base/error.h"
#include "base/version.h"
#include "image/report.h"
#include "image/verdict.h"
#include "k8s/paths.h"
#include "k8s/query.h"
#include "k8s/resource_names.h"

namespace davit {
namespace {

bool asks_for_gpu(const Json& container) {
  for (const auto& limit : at(container, {"resources", "limits"}).items()) {
    if (is_gpu_resource(limit.key()) && limit.value() != "0") return true;
  }
  return !at(container, {"resources", "claims"}).empty();
}

/// The digest of what runs, as a tag may have moved since. Empty if the node did not pull it from a registry.
std::string running_digest(const Json& pod, const Json& container) {
  for (const auto* kind : {"initContainerStatuses", "containerStatuses"}) {
    for (const auto& status : at(pod, {"status", kind})) {
      if (at(status, {"name"}) == at(container, {"name"})) return cut(string_at(status, {"imageID"}), "@").second;
    }
  }
  return {};
}

/// Whether it is worse than what the present driver gives, on which the container does run.
bool is_new_finding(const Finding& finding, const Findings& present) {
  const bool matters = finding.severity != Severity::kNote || finding.id == "minor-version-compatibility";
  // The GPU's own support is told once for each node.
  return matters && finding.id != "driver-lacks-gpu" &&
         std::ranges::find(present, finding.id, &Finding::id) == present.end();
}

}  // namespace

std::string cuda_in_name(const std::string& image) {
  const auto [repository, tag] = cut(lower(name_of(cut(image, "@").first)), ":");
  const auto words = split(tag, "-_+");
  for (size_t i = 0; i < words.size(); ++i) {
    const auto& word = words[i];
    auto number = (i == 0 ? repository : words[i - 1]) == "cuda" ? word
                  : word.starts_with("cuda")                     ? word.substr(4)
                                                                 : "";
    if (word.size() == 5 && word.starts_with("cu") && parse_number(word.substr(2))) {
      number = concat(word.substr(2, 2), ".", word.substr(4));
    }
    const auto version = Version::parse(number);
    if (version && version->part(0) >= 8 && version->part(0) < 30)
      return concat(version->part(0), ".", version->part(1));
  }
  return {};
}

DriverCheck::DriverCheck(const std::string& version) {
  Target target;
  target.set_driver(version);
  version_ = target.driver;
}

void DriverCheck::add_node(const ClusterNode& node) {
  if (node.has_gpus()) nodes_[node.name] = node.target.value_or(Target());
}

void DriverCheck::add_pod(const Json& pod) {
  const auto node_name = string_at(pod, {"spec", "nodeName"});
  const auto node = nodes_.find(node_name);
  if (node == nodes_.end()) return;
  for (const auto* kind : {"initContainers", "containers"}) {
    for (const auto& container : at(pod, {"spec", kind})) {
      if (!asks_for_gpu(container)) continue;
      Use use{node->second, {}};
      for (const auto& variable : at(container, {"env"})) {
        const auto name = string_at(variable, {"name"});
        const bool bears =
            name == "CUDA_VERSION" || name == "NVIDIA_DISABLE_REQUIRE" || name.starts_with("NVIDIA_REQUIRE_");
        if (bears && variable.contains("value")) use.env[name] = string_at(variable, {"value"});
      }
      const Source source{string_at(container, {"image"}), running_digest(pod, container), node->second.architecture};
      images_[source][use].push_back(concat(string_at(pod, {"metadata", "namespace"}), "/",
                                            string_at(pod, {"metadata", "name"}), ", container ",
                                            string_at(container, {"name"}), ", on ", node_name));
      ++containers_;
    }
  }
}

void DriverCheck::judge_image(const Source& source, const Uses& uses, const Reader& read, Findings& findings) const {
  const auto& name = source.name;
  std::optional<Image> whole;
  std::string why_unread = "it was not read";
  try {
    whole = read(source);
  } catch (const Error& error) {
    why_unread = concat("it cannot be read (", error.what(), ")");
  }
  const bool is_read = whole.has_value();
  auto image = std::move(whole).value_or(Image());
  if (const auto cuda = cuda_in_name(name); !is_read && !cuda.empty()) image.env["CUDA_VERSION"] = cuda;
  const auto own_env = image.env;
  constexpr const char* kReadIt = "have it read, with --inspect or --image NAME=SOURCE";

  for (const auto& [use, containers] : uses) {
    image.env = use.env;
    image.env.insert(own_env.begin(), own_env.end());
    const Contents contents(image);
    auto target = use.target;
    const auto present = judge(contents, target).findings;
    target.set_driver(version_);
    const auto before = findings.size();
    for (auto& finding : judge(contents, target).findings) {
      if (!is_new_finding(finding, present)) continue;
      // An unmet requirement says no more than that the driver is too old.
      if (finding.id == "requirement-unmet" && findings.size() > before && findings.back().id == "driver-too-old")
        continue;
      finding.message = concat(name, ": ", finding.message);
      finding.severity = std::max(finding.severity, Severity::kWarning);
      finding.evidence = containers;
      if (!is_read) {
        finding.evidence.push_back(concat("judged by its name and the pod's variables, as ", why_unread,
                                          "; a forward-compatibility package in it may serve"));
      }
      findings.push_back(std::move(finding));
    }
    if (findings.size() > before || (is_read && !contents.toolkits.empty())) continue;
    if (std::ranges::find(present, "driver-too-old", &Finding::id) != present.end() &&
        judge(contents, target).compatibility == "none") {
      findings.push_back({"not-judged", Severity::kWarning,
                          concat(name, ": its name or variables say CUDA ", contents.toolkits[0].version,
                                 ", which neither this driver nor the present one serves by itself, and ", why_unread),
                          kReadIt, containers});
    } else if (contents.toolkits.empty()) {
      findings.push_back({"not-judged", Severity::kWarning,
                          concat(name, ": nothing tells which CUDA it needs, ",
                                 is_read ? "so it may get one from a volume or as it runs" : "and " + why_unread),
                          is_read ? "try it on one node with that driver" : kReadIt, containers});
    } else {
      findings.push_back({"judged-by-name", Severity::kNote,
                          concat(name, ": its name or variables say CUDA ", contents.toolkits[0].version,
                                 ", which the driver serves, but ", why_unread),
                          kReadIt, containers});
    }
  }
}

Findings DriverCheck::findings(const Reader& read) const {
  std::map<std::string, Strings> unsupported;
  Strings unlabelled;
  for (const auto& [name, present] : nodes_) {
    auto target = present;
    target.set_driver(version_);
    if (target.sm == 0) {
      unlabelled.push_back(name);
    } else if (const auto needed = target.driver_needed(); !needed.empty()) {
      unsupported[needed].push_back(concat(name, " has ", present.describe()));
    }
  }
  Findings findings;
  for (const auto& [needed, nodes] : unsupported) {
    findings.push_back({"driver-lacks-gpu", Severity::kError,
                        concat("driver ", version_, " does not support the GPUs of some nodes, so nothing runs there"),
                        concat("give their pool ", needed), nodes});
  }
  if (!unlabelled.empty()) {
    findings.push_back({"target-unknown", Severity::kWarning, "some GPU nodes lack the labels that name their GPUs",
                        "install davit's chart, or NVIDIA's GPU Feature Discovery", unlabelled});
  }
  for (const auto& [source, uses] : images_) judge_image(source, uses, read, findings);
  std::ranges::stable_sort(findings, std::greater(), &Finding::severity);
  return findings;
}

void DriverCheck::add_cluster(const std::function<bool(const Json& node)>& is_meant) {
  for_each_object(k8s::paths::nodes(), [&](const Json& object) {
    if (is_meant && !is_meant(object)) return;
    for (const auto& node : cluster_nodes(object)) add_node(node);
  });
  for_each_object(k8s::paths::where(k8s::paths::pods(), "status.phase=Running"),
                  [&](const Json& pod) { add_pod(pod); });
}

DriverCheck::Reader image_reader(const Strings& named_sources, bool fetches) {
  std::map<std::string, std::string> sources;
  for (const auto& pair : named_sources) {
    const auto [name, source] = cut(pair, "=");
    if (source.empty())
      throw BadInput(concat(quote(pair), " is not NAME=SOURCE"), "for example: --image app:1=app.tar");
    sources[full_reference(name)] = source;
  }
  return [sources, fetches](const DriverCheck::Source& source) {
    const auto& [name, digest, architecture] = source;
    const auto given = sources.find(full_reference(name));
    if (given == sources.end() && !fetches) return std::optional<Image>();
    // With the prefix, a pod cannot name a file of this machine.
    const auto remote = concat("docker://", digest.empty() ? name : concat(cut(name, "@").first, "@", digest));
    return std::optional(
        read_image_showing_progress(given == sources.end() ? remote : given->second, {{}, architecture, {}}));
  };
}

}  // namespace davit
