#include <malloc.h>

#include "base/error.h"
#include "base/path.h"
#include "cmd/davit-runtime/commands.h"
#include "cmd/hooks/commands.h"
#include "cmd/nvidia-cdi-hook/commands.h"
#include "cmd/nvidia-container-cli/commands.h"
#include "host/programs.h"

int main(int argc, char** argv) {
  using namespace davit;
  // A life this short gains nothing by giving memory back, and pays a page fault for each page that it takes again.
  ::mallopt(M_MMAP_THRESHOLD, 16 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 64 << 20);
  ::mallopt(M_TOP_PAD, 1 << 20);
  const auto name = name_of(argc > 0 ? argv[0] : "davit-runtime");
  try {
    const Strings words(argv + std::min(argc, 1), argv + argc);
    if (const auto status = run_own_hook(words)) return *status;
    carry_nvml_program(carried_nvml_program());
    if (name == "nvidia-container-runtime-hook" || name == "nvidia-container-toolkit")
      return dispatch(prestart_program(), words);
    if (name == "nvidia-cdi-hook") return dispatch(cdi_hook_command(name), words);
    if (name == "nvidia-container-cli") return run_container_cli(words);
    return run_wrapper(name, words);
  } catch (const std::exception& error) {
    const int status = report("davit", error);
    return name == "nvidia-cdi-hook" ? 1 : status;
  }
}
