#include "cmd/davit/commands.h"
#include "image/progress.h"
#include "image/target_choice.h"
#include "slim/summary.h"

namespace davit {
namespace {

SlimTargets slim_targets(const Arguments& arguments) {
  SlimTargets targets;
  for (const auto& [flag, set] :
       {std::pair("gpu", &Target::set_gpu), std::pair("compute-capability", &Target::set_compute_capability)}) {
    for (const auto& text : arguments.has(flag) && arguments.list(flag).empty() ? Strings{""} : arguments.list(flag)) {
      Target target;
      (target.*set)(text);
      targets.insert(target.sm);
    }
  }
  if (arguments.is_on("cluster") || arguments.has("nodes")) {
    targets.merge(cluster_capabilities(read_cluster(arguments.value("nodes"))));
  } else if (targets.empty()) {
    Findings unused;
    for (const auto& [name, target] : local_targets({}, unused)) targets.insert(target.sm);
    if (targets.contains(0))
      throw BadInput("no target was given, and this host shows no GPU",
                     "name one with --gpu or --compute-capability, or use --cluster");
  }
  return targets;
}

std::optional<Compression> compression_from(const Arguments& arguments) {
  if (!arguments.has("compression")) return std::nullopt;
  const std::map<std::string, Compression> kinds = {
      {"none", Compression::kNone}, {"gzip", Compression::kGzip}, {"zstd", Compression::kZstd}};
  const auto name = arguments.value("compression");
  if (!kinds.contains(name)) throw BadInput(concat(quote(name), " is no compression"), "use gzip, zstd or none");
  return kinds.at(name);
}

int run_slim(const Arguments& arguments) {
  if (arguments.operands.size() != 1) throw BadInput("one image is needed", "see: davit image slim --help");
  const bool is_dry_run = arguments.is_on("dry-run"), in_place = arguments.is_on("in-place");
  const bool has_output = !arguments.value("output").empty();
  if (in_place ? has_output : !has_output && !is_dry_run)
    throw BadInput("either --output or --in-place is needed",
                   "give --output slim.tar, or --dry-run to see what it would save");
  SlimOptions options{slim_targets(arguments),
                      {arguments.value("tag"), arguments.value("arch"), {}},
                      is_dry_run ? "" : arguments.value("output"),
                      arguments.value("name"),
                      compression_from(arguments)};
  const auto slimmed = [&] {
    ProgressBar progress(true);
    options.image.on_progress = [&](uint64_t done, uint64_t total) { progress.show(done, total); };
    return in_place ? slim_in_place(arguments.operands[0], options, is_dry_run)
                    : slim_image(arguments.operands[0], options);
  }();
  print(arguments.is_on("json") ? pretty(slimmed_json(slimmed))
                                : savings_text(slimmed) + (is_dry_run ? "" : "\n" + outcome_text(slimmed)));
  return 0;
}

}  // namespace

Command slim_command() {
  return {.name = "slim",
          .summary = "copy an image without the GPU code that its nodes cannot run; IMAGE is as for inspect",
          .flags = {{"output,o", "WHERE", "an OCI archive, docker:NAME, podman:NAME, containerd:NAME or docker://NAME"},
                    {"in-place", "", "change the libraries of the folder IMAGE itself"},
                    {"dry-run", "", "only show what each library would save"},
                    {"gpu", "MODEL", "keep the code for this GPU, such as H100; may be repeated"},
                    {"compute-capability", "X.Y", "the same by number"},
                    {"cluster", "", "keep the code for every GPU node of kubectl's cluster"},
                    {"nodes", "FILE", "the same from the output of kubectl get nodes -o json"},
                    {"name", "NAME",
                     "the image's name in an archive; by default the source's, with a suffix such as -sm90"},
                    {"compression", "KIND",
                     "gzip, zstd or none, for the layers that change; by default each keeps its own"},
                    {"tag", "NAME", "which image, of several in an archive or layout"},
                    {"arch", "NAME", "the nodes' processor: amd64 or arm64"},
                    json_flag()},
          .run = run_slim,
          .operands = "IMAGE"};
}

}  // namespace davit
