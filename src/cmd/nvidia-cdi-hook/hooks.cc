#include <cstdio>

#include "base/error.h"
#include "cmd/nvidia-cdi-hook/commands.h"
#include "host/nvidia_config.h"
#include "inject/confine.h"
#include "inject/gpu_view.h"
#include "inject/hook.h"
#include "inject/nvidia_hooks.h"
#include "plan/request.h"

namespace davit {
namespace {

Command hook(const char* name, const char* summary, std::vector<Flag> flags,
             const std::function<void(const Arguments&, Rootfs&)>& action) {
  flags.push_back({"container-spec", "FILE", "the container's OCI state, in place of standard input"});
  return {name, summary, std::move(flags), [action](const Arguments& arguments) {
            const auto target = read_hook_target(arguments.value("container-spec"));
            confine_to_editing();
            Rootfs rootfs(target.root, kHome, {.file = {}, .container = target.id, .warn_on_stderr = true});
            action(arguments, rootfs);
            rootfs.finish();
            return 0;
          }};
}

void create_symlinks(const Arguments& arguments, Rootfs& rootfs) {
  for (const auto& text : arguments.list("link")) {
    const auto [target, path] = cut(text, "::");
    if (target.empty() || path.empty())
      throw BadInput(concat(quote(text), " is not TARGET::LINK"), "generate the spec again");
    rootfs.link(normalized(path), target);
  }
}

void change_modes(const Arguments& arguments, Rootfs& rootfs) {
  const auto mode = parse_number<unsigned>(arguments.value("mode"), 8);
  if (!mode) throw BadInput("--mode must be an octal number", "for example: --mode 755");
  for (const auto& path : arguments.list("path")) rootfs.change_mode(normalized(path), *mode);
}

}  // namespace

Command cdi_hook_command(const std::string& name) {
  return {
      .name = name,
      .summary = "Run a hook that a CDI spec of NVIDIA's names",
      .flags = {{"debug,d", "", "accepted and ignored"}, {"quiet", "", "accepted and ignored"}},
      // A newer spec may name a hook that is unknown here, and the container should still start.
      .run =
          [](const Arguments& arguments) {
            std::fprintf(stderr, "davit: warning: unsupported CDI hook %s\n",
                         quote(arguments.operands.empty() ? "" : arguments.operands[0]).c_str());
            return 0;
          },
      .subcommands = {hook("create-symlinks", "make links in the container",
                           {{"link", "TARGET::LINK", "a link to make"}}, create_symlinks),
                      hook("update-ldcache", "add folders to the container's linker cache",
                           {{"folder", "DIR", "a folder of driver libraries"},
                            {"ldconfig-path", "FILE", "ignored; no ldconfig is run"}},
                           [](const Arguments& arguments, Rootfs& rootfs) {
                             index_library_folders(rootfs, arguments.list("folder"));
                           }),
                      hook("enable-cuda-compat", "prefer the image's forward-compatibility driver if it is newer",
                           {{"host-driver-version", "VERSION", "the host's driver"},
                            {"host-cuda-version", "VERSION", "the CUDA version that it supports"},
                            {"cuda-compat-container-root", "DIR", "where the image has that driver"}},
                           [](const Arguments& arguments, Rootfs& rootfs) {
                             prefer_compat_driver(
                                 rootfs, arguments.value("cuda-compat-container-root", kCompatFolder),
                                 {arguments.value("host-driver-version"), arguments.value("host-cuda-version"), {}});
                           }),
                      hook("disable-device-node-modification", "keep the driver's libraries from making device nodes",
                           {}, [](const Arguments&, Rootfs& rootfs) { forbid_device_creation(rootfs, "/proc"); }),
                      hook("update-application-profile", "limit EGL and Vulkan to the container's GPUs", {},
                           [](const Arguments&, Rootfs& rootfs) { write_graphics_profile(rootfs); }),
                      hook("chmod", "change modes in the container",
                           {{"mode", "OCTAL", "the mode"}, {"path", "PATH", "what to change"}}, change_modes),
                      {"noop", "do nothing", {}, [](const Arguments&) { return 0; }}},
      .operands = "[HOOK]",
      .single_dash_names = true,
      .version = toolkit_version("NVIDIA CDI Hook")};
}

}  // namespace davit
