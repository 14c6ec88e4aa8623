#include "image/kernels.h"

#include "base/version.h"
#include "image/contents.h"

namespace davit {
namespace {

size_t breadth(const GpuCodes& codes) {
  std::set<unsigned> gpus;
  for (const auto& code : codes) gpus.insert(code.sm);
  return gpus.size();
}

}  // namespace

bool is_for(const GpuCode& code, unsigned sm) {
  if (code.variant == 'a') return code.sm == sm;
  return code.sm <= sm && (code.sm / 10 == sm / 10 || (code.is_ptx && code.variant != 'f'));
}

std::string_view fit_name(Fit fit) {
  constexpr std::string_view kNames[] = {"no-kernel-image", "ptx-too-new", "partial", "jit", "native"};
  return kNames[static_cast<int>(fit)];
}

unsigned cuda_for_ptx(unsigned isa) {
  if (isa < 63) return 90;
  if (isa < 70) return isa - 63 + 100;
  // CUDA 12.6 brought no new PTX.
  return isa + 40 + (isa >= 86 && isa < 90 ? 1 : 0);
}

Fit fit_of(const GpuCodes& codes, unsigned sm, const std::string& cuda) {
  auto best = Fit::kNoKernelImage;
  for (const auto& code : codes) {
    if (!is_for(code, sm)) continue;
    if (!code.is_ptx) return Fit::kNative;
    const bool compiles = cuda.empty() || Version::parse(dotted(cuda_for_ptx(code.isa))) <= Version::parse(cuda);
    best = std::max(best, compiles ? Fit::kJit : Fit::kPtxTooNew);
  }
  return best;
}

Fit fit_of(const Binary& binary, unsigned sm, const std::string& cuda) {
  std::pair<size_t, Fit> broadest;
  auto best = Fit::kNoKernelImage;
  for (const auto& [codes, count] : binary.fatbins) {
    const auto fit = fit_of(codes, sm, cuda);
    broadest = std::max(broadest, {breadth(codes), fit});
    best = std::max(best, fit);
  }
  if (!binary.kept_by_pruning.empty()) broadest.second = fit_of(binary.kept_by_pruning, sm, cuda);
  if (broadest.second >= Fit::kJit) return broadest.second;
  return best >= Fit::kJit ? Fit::kPartial : best;
}

GpuCodes all_codes(const Binary& binary) {
  GpuCodes all;
  for (const auto& [codes, count] : binary.fatbins) all.insert(codes.begin(), codes.end());
  return all;
}

Strings code_names(const GpuCodes& codes, bool ptx) {
  Strings names;
  for (const auto& code : codes) {
    if (code.is_ptx == ptx && (names.empty() || names.back() != code.name())) names.push_back(code.name());
  }
  return names;
}

}  // namespace davit
