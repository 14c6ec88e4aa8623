#include "inject/wrapper.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/process.h"
#include "base/version.h"
#include "cmd/davit-runtime/commands.h"
#include "host/nvidia_config.h"
#include "inject/runtime_call.h"

namespace davit {
namespace {

/// Engines show the user the last error in the log that they gave the runtime, not its standard error.
void tell_engine(const RuntimeCall& call, const std::exception& error) {
  const Fd file = Fd::open(call.log_file, O_WRONLY | O_APPEND | O_CREAT, 0644);
  if (!file) return;
  const auto message = "davit: " + one_line(error);
  const auto line = call.json_log ? to_text({{"level", "error"}, {"msg", message}, {"time", timestamp()}})
                                  : concat("time=\"", timestamp(), "\" level=error msg=", to_text(message));
  file.write_all(line + "\n", call.log_file);
}

}  // namespace

int run_wrapper(const std::string& name, const Strings& words) {
  const auto call = parse_runtime_call(words);
  auto settings = load_settings();
  const auto variant = cut(name, ".").second;
  if (variant == "cdi" || variant == "legacy") settings.mode = variant;
  const auto handler = name.starts_with("nvidia-") || !variant.empty() ? Handler::kNvidia : Handler::kDavit;
  if (call.command.empty() && (contains(words, "--version") || contains(words, "-v"))) {
    print(name.starts_with("davit") ? concat(name, " version ", davit_version(), "\n\n")
                                    : toolkit_version("NVIDIA Container Runtime") + "spec: 1.3.0\n\n");
  }

  auto log = settings.log();
  log.container = call.container;
  // Under an engine, standard error is the container's own.
  log.warn_on_stderr = call.log_file.empty();
  try {
    auto argv = words;
    argv.insert(argv.begin(), find_runtime(settings));
    if (call.makes_container()) edit_bundle(call, argv[0], handler, settings, log);
    exec(argv[0], argv);
  } catch (const std::exception& error) {
    log.write(Level::kError, one_line(error));
    tell_engine(call, error);
    throw;
  }
}

}  // namespace davit
