#include "inject/wrapper.h"

#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "inject/container_edits.h"
#include "inject/oci_spec.h"

namespace davit {

void edit_bundle(const Path& bundle, Handler handler, const Settings& settings, const Log& log) {
  const auto path = under(bundle, "config.json");
  auto spec = read_oci_spec(path);
  try {
    const auto container = describe_container(spec);
    const auto root = root_of(spec, bundle);
    const auto granted =
        grant(container, {handler, settings.narrow_capabilities || settings.mode == "legacy", root}, settings, log);
    if (!remove_own_edits(spec) && granted.empty()) return;
    remove_engine_hook(spec);
    for (const auto& edits : granted.from_cdi_specs) apply_container_edits(spec, edits);
    if (granted.edits) {
      // runc refuses any further group when it runs without root.
      const auto access = settings.device_groups && ::geteuid() == 0 ? GroupAccess::kJoinGroup : GroupAccess::kNone;
      apply_own_edits(spec, container_edits(*granted.edits, access, settings), container.engine_request);
    }
  } catch (const Json::exception& error) {
    throw BadInput(concat(path, " is not a valid OCI runtime spec: ", cut(error.what(), "] ").second),
                   "compare it with the output of: runc spec");
  }
  write_file(path, to_text(spec), Durability::kUnsynced);
}

Path find_runtime(const Settings& settings) {
  const auto own = status_of("/proc/self/exe");
  for (const auto& name : settings.runtimes) {
    const auto program = find_program(name);
    const auto found = program ? status_of(*program) : std::nullopt;
    if (program && found && !(own && own->st_dev == found->st_dev && own->st_ino == found->st_ino)) return *program;
  }
  throw Error(concat("no OCI runtime was found; looked for ", join(settings.runtimes, " and ")),
              "install runc or crun, or set runtime.runtimes to its path");
}

}  // namespace davit
