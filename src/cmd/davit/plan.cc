#include "cmd/davit/commands.h"
#include "inject/plan_preview.h"

namespace davit {
namespace {

Container container_from(const Arguments& arguments) {
  Container container;
  for (const auto& assignment : arguments.values("env")) {
    if (!has_substring(assignment, "="))
      throw BadInput(concat(quote(assignment), " is not NAME=VALUE"), "correct --env");
    container.env[cut(assignment, "=").first] = cut(assignment, "=").second;
  }
  if (arguments.has("gpus")) container.env["NVIDIA_VISIBLE_DEVICES"] = join(arguments.list("gpus"), ",");
  container.env.emplace("NVIDIA_VISIBLE_DEVICES", "all");
  if (arguments.has("capabilities"))
    container.env["NVIDIA_DRIVER_CAPABILITIES"] = join(arguments.list("capabilities"), ",");
  container.privileged = arguments.is_on("privileged");
  return container;
}

int show_plan(const Arguments& arguments) {
  const auto settings = load_settings().checked();
  const auto rootfs = arguments.has("rootfs") ? std::optional(arguments.value("rootfs")) : std::nullopt;
  const auto preview = preview_plan(container_from(arguments), arguments.has("capabilities"), rootfs, settings);
  print(arguments.is_on("json") ? pretty(preview.json()) : preview.text());
  warn(preview.edits.warnings);
  return 0;
}

}  // namespace

Command plan_command() {
  return {"plan",
          "show what a container would get, and why",
          {{"gpus", "LIST", "the GPUs, as in NVIDIA_VISIBLE_DEVICES; all if absent"},
           {"capabilities", "LIST", "narrow the driver to these, as `docker run --gpus` does"},
           {"env,e", "NAME=VALUE", "a variable of the container's"},
           {"privileged", "", "the container has CAP_SYS_ADMIN"},
           {"rootfs", "DIR", "the image, to look for a forward-compatibility driver in"},
           json_flag()},
          show_plan};
}

}  // namespace davit
