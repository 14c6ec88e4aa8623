#include "cmd/davit/commands.h"
#include "cmd/hooks/commands.h"
#include "cmd/nvidia-ctk/commands.h"
#include "host/programs.h"

int main(int argc, char** argv) {
  using namespace davit;
  const bool as_ctk = argc > 0 && name_of(argv[0]) == "nvidia-ctk";
  try {
    Strings words(argv + std::min(argc, 1), argv + argc);
    // As `kubectl davit` with no command, it shows the fleet.
    const bool names_command = !words.empty() && (!words[0].starts_with('-') ||
                                                  contains(Strings{"-h", "--help", "-V", "--version"}, words[0]));
    if (argc > 0 && name_of(argv[0]) == "kubectl-davit" && !names_command) words.insert(words.begin(), "fleet");
    if (const auto status = run_own_hook(words)) return *status;
    carry_nvml_program(carried_nvml_program());
    return dispatch(as_ctk ? ctk_program() : davit_program(), words);
  } catch (const std::exception& error) {
    const int status = report(as_ctk ? "nvidia-ctk" : "davit", error);
    return as_ctk ? 1 : status;
  }
}
