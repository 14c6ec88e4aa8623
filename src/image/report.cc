#include "image/report.h"

#include "image/progress.h"
#include "plan/slim_record.h"

namespace davit {
namespace {

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
std::string or_unknown(const std::string& text) { return text.empty() ? "unknown" : text; }
std::string capability_text(const Target& target) { return target.sm ? dotted(target.sm) : ""; }

/// 75 80 90a
std::string numbers_of(const GpuCodes& codes, bool ptx) {
  auto names = code_names(codes, ptx);
  for (auto& name : names) name = cut(name, "_").second;
  return names.empty() ? "-" : join(names, " ");
}

Json library_json(const Contents::Library& library) {
  const auto codes = all_codes(library.binary());
  unsigned count = 0;
  for (const auto& entry : library.binary().fatbins) count += entry.second;
  const auto toolkit = library.binary().toolkit;
  return {{"path", library.path},           {"bytes", library.file->size},
          {"fat_binaries", count},          {"sass", code_names(codes, false)},
          {"ptx", code_names(codes, true)}, {"built_with", or_null(toolkit ? dotted(toolkit) : "")}};
}

}  // namespace

Inspection::Inspection(const Contents& contents, const std::vector<std::pair<std::string, Target>>& targets,
                       const Findings& others)
    : contents_(contents), findings_(check_image(contents)) {
  is_sound_ = exit_status(findings_) == 0;
  for (const auto& [name, target] : targets) {
    auto kind = std::ranges::find(kinds_, target, [](const Kind& one) { return one.verdict.target; });
    if (kind == kinds_.end()) kind = kinds_.insert(kind, {{}, judge(contents, target)});
    if (!name.empty()) kind->nodes.push_back(name);
  }
  // What several kinds of node have in common is said once.
  Findings on_nodes;
  for (const auto& [nodes, verdict] : kinds_) {
    for (const auto& finding : verdict.findings) {
      auto same = std::ranges::find(on_nodes, finding.message, &Finding::message);
      if (same == on_nodes.end()) same = on_nodes.insert(same, finding);
      if (nodes.empty() && kinds_.size() == 1) continue;
      same->evidence.push_back(
          concat("on ", nodes.empty() ? "" : join(first_few(nodes), ", ") + ": ", verdict.target.describe()));
    }
  }
  findings_.insert(findings_.begin(), on_nodes.begin(), on_nodes.end());
  findings_.insert(findings_.end(), others.begin(), others.end());
  std::ranges::stable_sort(findings_, std::greater(), &Finding::severity);
}

std::string Inspection::result_of(const ImageVerdict& verdict) const {
  if (!is_sound_ || !verdict.runs()) return "fails";
  return verdict.target.sm && !verdict.cuda.empty() ? "runs" : "unknown";
}

Json Inspection::json() const {
  const auto& image = contents_.image;
  const auto slim = read_slim_record(image.env);
  auto toolkits = Json::array();
  for (const auto& toolkit : contents_.toolkits)
    toolkits.push_back({{"version", toolkit.version}, {"source", toolkit.source}});
  auto frameworks = Json::array();
  for (const auto& [wheel, cuda, cpu_only] : contents_.frameworks) {
    frameworks.push_back(
        {{"name", wheel.name}, {"version", wheel.version}, {"cuda", or_null(cuda)}, {"cpu_only", !cpu_only.empty()}});
  }
  auto libraries = Json::array();
  for (const auto* library : libraries_with_kernels(contents_)) libraries.push_back(library_json(*library));
  auto targets = Json::array();
  for (const auto& [nodes, verdict] : kinds_) {
    auto fits = Json::array();
    for (const auto& [path, fit] : verdict.libraries) fits.push_back({{"path", path}, {"verdict", fit_name(fit)}});
    targets.push_back({{"nodes", nodes},
                       {"gpu", or_null(verdict.target.gpu)},
                       {"compute_capability", or_null(capability_text(verdict.target))},
                       {"module", or_null(verdict.target.driver)},
                       {"user_space_driver", or_null(verdict.driver)},
                       {"driver_cuda", or_null(verdict.cuda)},
                       {"compatibility", or_null(verdict.compatibility)},
                       {"result", result_of(verdict)},
                       {"libraries", fits}});
  }
  return {
      {"image",
       {{"tags", image.tags},
        {"architecture", or_null(image.architecture)},
        {"layers", image.layers.size()},
        {"deleted_bytes", image.files.lost_bytes()},
        {"slim", slim.targets.empty() ? Json() : Json{{"targets", slim.targets}, {"source", or_null(slim.source)}}}}},
      {"toolkits", toolkits},
      {"frameworks", frameworks},
      {"compat_driver", or_null(contents_.compat ? contents_.compat->version : "")},
      {"libraries", libraries},
      {"targets", targets},
      {"findings", findings_json(findings_)}};
}

std::string Inspection::versions_text() const {
  std::vector<Strings> rows;
  if (!contents_.image.tags.empty()) rows.push_back({"image", contents_.image.tags[0]});
  if (const auto slim = read_slim_record(contents_.image.env); !slim.targets.empty())
    rows.push_back(
        {"slimmed", concat("for ", join(slim.targets, ", "), slim.source.empty() ? "" : ", from " + slim.source)});
  for (const auto& toolkit : contents_.toolkits) {
    rows.push_back({&toolkit == contents_.toolkits.data() ? "toolkit" : "  also",
                    concat("CUDA ", toolkit.version, ", from ", toolkit.source)});
  }
  if (contents_.toolkits.empty()) rows.push_back({"toolkit", "none found"});
  for (const auto& [wheel, cuda, cpu_only] : contents_.frameworks) {
    rows.push_back({"framework", concat(wheel.name, " ", wheel.version,
                                        !cpu_only.empty() ? ", CPU only"
                                        : cuda.empty()    ? ""
                                                          : ", for CUDA " + cuda)});
  }
  if (kinds_.size() != 1 || !kinds_[0].nodes.empty()) return table(rows) + nodes_text();
  const auto& verdict = kinds_[0].verdict;
  const auto& target = verdict.target;
  rows.push_back({"module", or_unknown(target.driver)});
  rows.push_back(
      {"user-space driver", verdict.cuda.empty() ? "unknown" : concat(verdict.driver, ", for CUDA ", verdict.cuda)});
  rows.push_back(
      {"compute capability", or_unknown(capability_text(target)) + (target.gpu.empty() ? "" : ", " + target.gpu)});
  if (!verdict.compatibility.empty()) rows.push_back({"compatibility", verdict.compatibility});
  rows.push_back({"result", result_of(verdict)});
  return table(rows);
}

std::string Inspection::nodes_text() const {
  if (kinds_.empty()) return {};
  std::vector<Strings> rows;
  for (const auto& [nodes, verdict] : kinds_) {
    const auto& target = verdict.target;
    auto worst = Fit::kNative;
    for (const auto& [path, fit] : verdict.libraries) worst = std::min(worst, fit);
    for (const auto& name : nodes.empty() ? Strings{target.is_supposed ? "-" : "this host"} : nodes) {
      rows.push_back({name, or_unknown(target.gpu), or_unknown(capability_text(target)), or_unknown(target.driver),
                      or_unknown(verdict.cuda), verdict.compatibility.empty() ? "-" : verdict.compatibility,
                      std::string(verdict.libraries.empty() ? "-" : fit_name(worst)), result_of(verdict)});
    }
  }
  std::ranges::sort(rows);
  rows.insert(rows.begin(), {"NODE", "GPU", "CC", "DRIVER", "CUDA", "COMPATIBILITY", "KERNELS", "RESULT"});
  return "\n" + table(rows);
}

std::string Inspection::libraries_text(bool all) const {
  constexpr size_t kListedAnyway = 20;
  const auto libraries = libraries_with_kernels(contents_);
  std::vector<Strings> rows = {{"LIBRARY", "SASS", "PTX", "VERDICT"}};
  for (const auto* library : libraries) {
    std::map<Fit, Strings> gpus;
    for (const auto& [nodes, verdict] : kinds_) {
      if (verdict.target.sm) add_once(gpus[verdict.libraries.at(library->path)], dotted(verdict.target.sm));
    }
    if (!all && libraries.size() > kListedAnyway && gpus.size() == 1 && gpus.contains(Fit::kNative)) continue;
    Strings verdicts;
    for (const auto& [fit, where] : gpus)
      verdicts.push_back(concat(fit_name(fit), gpus.size() > 1 ? " on " + join(where, ", ") : ""));
    const auto codes = all_codes(library->binary());
    rows.push_back({name_of(library->path), numbers_of(codes, false), numbers_of(codes, true),
                    verdicts.empty() ? "-" : join(verdicts, "; ")});
  }
  const auto hidden = libraries.size() + 1 - rows.size();
  return (rows.size() > 1 ? "\n" + table(rows) : "") +
         (hidden ? concat("\n", hidden, " libraries run natively; --all lists them\n") : "");
}

std::string Inspection::text(bool colour, bool all) const {
  return versions_text() + libraries_text(all) + (findings_.empty() ? "" : "\n" + findings_text(findings_, colour));
}

Image read_image_showing_progress(const std::string& source, ImageOptions options) {
  ProgressBar progress(false);
  options.on_progress = [&](uint64_t done, uint64_t total) { progress.show(done, total); };
  return read_image(source, options);
}

}  // namespace davit
