#include "cmd/davit/commands.h"
#include "image/report.h"
#include "image/target_choice.h"

namespace davit {
namespace {

TargetOverrides overrides_from(const Arguments& arguments) {
  // An empty value is kept, so that it is refused.
  const auto given = [&](const char* flag) {
    return arguments.list(flag).empty() ? arguments.values(flag) : arguments.list(flag);
  };
  return {given("driver"), given("gpu"), given("compute-capability"),
          arguments.has("arch") ? std::optional(arguments.value("arch")) : std::nullopt};
}

int inspect_image(const Arguments& arguments) {
  if (arguments.operands.size() != 1) throw BadInput("one image is needed", "see: davit image inspect --help");
  const bool on_cluster = arguments.is_on("cluster") || arguments.has("nodes");
  if (on_cluster && (arguments.has("driver") || arguments.has("gpu") || arguments.has("compute-capability"))) {
    throw BadInput("a cluster's nodes have their own drivers and GPUs",
                   "give either the cluster, or --driver and the GPU");
  }
  Findings findings;
  const auto targets = on_cluster ? cluster_targets(read_cluster(arguments.value("nodes")), findings)
                                  : local_targets(overrides_from(arguments), findings);
  const auto image =
      read_image_showing_progress(arguments.operands[0], {arguments.value("tag"), arguments.value("arch"), {}});
  const Contents contents(image);
  const Inspection inspection(contents, targets, findings);
  print(arguments.is_on("json") ? pretty(inspection.json()) : inspection.text(wants_colour(), arguments.is_on("all")));
  return exit_status(inspection.findings());
}

}  // namespace

Command image_command() {
  const Command inspect = {
      .name = "inspect",
      .summary =
          "say whether an image will run on a node; IMAGE is an archive, an OCI layout, a root filesystem, a local "
          "image or docker://NAME",
      .flags = {{"driver", "VERSION", "judge against this driver, such as 535.104.05, and not the host's"},
                {"compute-capability", "X.Y", "judge against such a GPU, and not the host's"},
                {"gpu", "MODEL", "the same by model, such as A100 or \"RTX 4090\""},
                {"cluster", "", "judge against every GPU node of kubectl's cluster"},
                {"nodes", "FILE", "the same from the output of kubectl get nodes -o json"},
                {"tag", "NAME", "which image, of several in an archive or layout"},
                {"arch", "NAME", "the node's processor: amd64 or arm64"},
                {"all", "", "list every library with kernels"},
                json_flag()},
      .run = inspect_image,
      .operands = "IMAGE"};
  return {.name = "image",
          .summary = "say whether an image will run on a node, or make it smaller",
          .subcommands = {inspect, slim_command()}};
}

}  // namespace davit
