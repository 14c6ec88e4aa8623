// The only program that loads NVIDIA's libraries. It prints one JSON object a line, so that its parent keeps what was
// said before a hang or a crash. It uses nothing of the C++ runtime, so that it needs only an old libc.

#include "nvml/nvml.h"

using namespace davit::nvml;

// davit-nvml COMMAND LIBRARY WORD...
int main(int argc, char** argv) {
  constexpr struct {
    std::string_view name;
    int (*run)(Words);
  } kCommands[] = {{"inventory", inventory}, {"activity", activity},     {"mig", mig_state},
                   {"change", change},       {"vgpu-names", vgpu_names}, {"wsl-stores", wsl_stores},
                   {"monitor", monitor},     {"exercise", exercise}};
  for (const auto& command : kCommands) {
    if (argc < 3 || command.name != argv[1]) continue;
    library = dlopen(argv[2], RTLD_LAZY);
    if (!library) return fail("the driver's library does not load", dlerror());
    const Words words(argv + 3, argv + argc);
    if (command.run == wsl_stores || command.run == exercise) return command.run(words);
    if (const auto status = nvmlInit_v2()) return fail("NVML did not start", meaning(status));
    const int result = command.run(words);
    nvmlShutdown();
    return result;
  }
  std::fputs("davit-nvml: this is davit's helper, not a command\n  see the GPUs with: davit gpus\n", stderr);
  return 2;
}
