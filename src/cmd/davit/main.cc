#include "cmd/davit/commands.h"
#include "cmd/hooks/commands.h"
#include "cmd/nvidia-ctk/commands.h"
#include "host/programs.h"

int main(int argc, char** argv) {
  using namespace davit;
  const bool as_ctk = argc > 0 && name_of(argv[0]) == "nvidia-ctk";
  try {
    const Strings words(argv + std::min(argc, 1), argv + argc);
    if (const auto status = run_own_hook(words)) return *status;
    carry_nvml_program(carried_nvml_program());
    return dispatch(as_ctk ? ctk_program() : davit_program(), words);
  } catch (const std::exception& error) {
    const int status = report(as_ctk ? "nvidia-ctk" : "davit", error);
    return as_ctk ? 1 : status;
  }
}
