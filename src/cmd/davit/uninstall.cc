#include "base/process.h"
#include "cmd/davit/commands.h"
#include "engines/installation.h"

namespace davit {
namespace {

int run_uninstall(const Arguments& arguments) {
  const auto settings = load_settings();  // a fault in them must not leave an engine unable to start
  EngineReport report(arguments.is_on("json"), arguments.is_on("dry-run"));
  uninstall(parent_of(own_program()), !arguments.is_on("nvidia-names"), settings, report);
  return report.finish();
}

}  // namespace

Command uninstall_command() {
  return {"uninstall",
          "leave no handler or CDI spec that names davit's programs; run it before deleting them",
          {{"nvidia-names", "", "only NVIDIA's program names will be deleted"},
           {"dry-run", "", "show the changes to the engines as a diff and write nothing"},
           json_flag()},
          run_uninstall};
}

}  // namespace davit
