#pragma once

#include "formats/elf.h"
#include "host/host.h"

namespace davit {

/// The bytes of a shared library with that soname, and with a forward-compatibility note if `note` is not empty.
std::string elf_library(Abi abi, const std::string& soname, const std::string& note = {});

/// Three GPUs on driver 535 (CUDA 12.2), with their files in a store. GPU 0 is an A100 with minor 2, GPU 1 an A100 with
/// minor 0 and two MIG devices, and GPU 2 a GeForce with minor 1.
Host example_host();

}  // namespace davit
