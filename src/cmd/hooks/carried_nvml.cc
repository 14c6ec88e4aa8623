#include "cmd/hooks/commands.h"

// NOLINTNEXTLINE(hicpp-no-assembler)
asm(".pushsection .rodata.carried, \"a\"\n"
    "davit_nvml_begin: .incbin \"" DAVIT_NVML_FILE
    "\"\n"
    "davit_nvml_end:\n"
    ".popsection");

namespace davit {

[[gnu::visibility("hidden")]] extern const char kNvmlBegin[] asm("davit_nvml_begin");
[[gnu::visibility("hidden")]] extern const char kNvmlEnd[] asm("davit_nvml_end");

std::string_view carried_nvml_program() { return {kNvmlBegin, kNvmlEnd}; }

}  // namespace davit
