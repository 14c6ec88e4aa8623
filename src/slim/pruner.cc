#include "slim/pruner.h"

#include "base/error.h"
#include "formats/bytes.h"
#include "image/contents.h"
#include "image/kernels.h"

namespace davit {
namespace {

constexpr std::string_view kArchiveStart = "!<arch>\n";
constexpr size_t kMaxSavings = 100'000;
constexpr size_t kMaxKeptRanges = 1'000'000;
constexpr size_t kCopyBytes = size_t{256} << 10;

/// NVIDIA promises no compatibility of cubins to or from a Tegra.
bool is_tegra_sm(unsigned sm) { return contains(std::array{32U, 53U, 62U, 72U, 87U, 88U, 101U, 110U}, sm); }

bool surely_runs(const GpuCode& code, unsigned sm) {
  return !code.is_ptx && is_for(code, sm) && (code.sm == sm || (!is_tegra_sm(code.sm) && !is_tegra_sm(sm)));
}

/// The plan for one file's sections.
class Planner {
 public:
  explicit Planner(const SlimTargets& targets) : targets_(targets) {}

  void add(const FatbinLayout& fatbin) {
    gpu_bytes += fatbin.body.size;
    GpuCodes all, kept_codes;
    for (const auto& entry : fatbin.entries) {
      if (entry.code) all.insert(*entry.code);
    }
    for (const auto& code : all) {
      if (std::ranges::any_of(targets_, [&](unsigned sm) { return may_be_chosen(code, all, sm); }))
        kept_codes.insert(code);
    }
    // Empty cubins are what tells that the PTX beside them is empty too.
    if (!fatbin.has_compiled_kernels && !all.empty() && !all.begin()->is_ptx) return;
    // No driver expects an empty fat binary.
    if (kept_codes.empty() || kept_codes == all || ranges_ > kMaxKeptRanges) return;
    auto& kept = pruning.emplace_back(PrunedFatbin{fatbin.body, {}}).kept;
    for (const auto& [range, code] : fatbin.entries) {
      if (code && !kept_codes.contains(*code)) {
        removed_bytes += range.size;
      } else {
        kept.push_back(range);
      }
    }
    ranges_ += kept.size();
    codes.merge(kept_codes);
  }

  Pruning pruning;
  GpuCodes codes;
  uint64_t gpu_bytes = 0;
  uint64_t removed_bytes = 0;

 private:
  const SlimTargets& targets_;
  size_t ranges_ = 0;
};

/// None unless the file is a program or a library, as only there are the sections final.
std::vector<ByteRange> fatbin_sections(const FileRange& file) {
  std::vector<ByteRange> sections;
  if (parts_to_keep(file(0, 4096)).empty()) return sections;
  for (const auto* name : kFatbinSections) {
    if (const auto section = find_section(file, name)) sections.push_back(*section);
  }
  std::ranges::sort(sections, {}, &ByteRange::offset);
  return sections;
}

bool has_fatbins(const FileRange& file) {
  const auto stream = range_stream(file);
  Slice content(*stream, file.size);
  return std::ranges::any_of(scan_fatbins(content).found, [](const auto& found) { return found.codes != nullptr; });
}

/// Empty if the file may be pruned so.
std::string why_not_prune(const FileRange& file, const Planner& plan, const SlimTargets& targets) {
  const auto stream = range_stream(file);
  Slice content(*stream, file.size);
  const auto before = read_binary(content).value_or(Binary());
  if (is_driver_stem(plain_stem(before.linkage.soname)) || before.linkage.soname.starts_with("libnvidia-"))
    return "it is a part of the driver";
  auto after = before;
  after.kept_by_pruning.insert(plan.codes.begin(), plan.codes.end());
  for (const auto sm : targets) {
    if (!before.fatbins.empty() && fit_of(before, sm, "") != fit_of(after, sm, ""))
      return concat("only some of its kernels are built for ", dotted(sm));
  }
  return {};
}

}  // namespace

bool may_hold_kernels(std::string_view start) { return may_be_binary(start) || start.starts_with(kArchiveStart); }

bool may_be_chosen(const GpuCode& code, const GpuCodes& all, unsigned sm) {
  // CUDA 13 renamed Thor from 10.1 to 11.0.
  if (std::minmax(code.sm, sm) == std::minmax(101U, 110U)) return true;
  return is_for(code, sm) &&
         (!code.is_ptx || std::ranges::none_of(all, [&](const auto& other) { return surely_runs(other, sm); }));
}

void Pruner::record(Saving saving) {
  if (savings.size() == kMaxSavings)
    throw BadInput(concat("it passes the limit of ", kMaxSavings, " files with GPU code"));
  savings.push_back(std::move(saving));
}

void Pruner::leave(const Path& path, uint64_t bytes, std::string why) { record({path, bytes, 0, 0, std::move(why)}); }

Pruning Pruner::examine(const Path& path, const FileRange& file) {
  const auto sections = fatbin_sections(file);
  Planner plan(targets_);
  std::string why;
  try {
    if (sections.empty() && !has_fatbins(file)) return {};
    if (sections.empty())
      why = file(0, 8) == kArchiveStart ? "it is a static library" : "its kernels lie outside the usual sections";
    uint64_t end = 0;
    for (const auto& section : sections) {
      const bool fits =
          section.offset >= end && section.offset <= file.size && section.size <= file.size - section.offset;
      if (!fits || !list_fatbins(file, section, [&](const FatbinLayout& fatbin) { plan.add(fatbin); }))
        why = "its fat binaries are damaged, or of an unknown form";
      end = section.offset + section.size;
    }
    if (why.empty() && !plan.pruning.empty()) why = why_not_prune(file, plan, targets_);
  } catch (const BadInput& error) {
    why = error.what();
  }
  if (!why.empty()) return leave(path, file.size, why), Pruning();
  record({path, file.size, plan.gpu_bytes, plan.removed_bytes});
  return std::move(plan.pruning);
}

void write_pruned(const FileRange& file, const Pruning& pruning, const Sink& sink) {
  static const std::string kZeros(kCopyBytes, '\0');
  std::string buffer;
  const auto copy = [&](uint64_t from, uint64_t to) {
    for (; from < to; from += buffer.size()) {
      buffer.resize(std::min<uint64_t>(to - from, kCopyBytes));
      file.read(from, buffer);
      sink(buffer);
    }
  };
  uint64_t position = 0;
  for (const auto& [body, kept] : pruning) {
    uint64_t size = 0;
    for (const auto& range : kept) size += range.size;
    copy(position, body.offset - sizeof size);
    std::string stated;
    store(stated, size);
    sink(stated);
    for (const auto& range : kept) copy(range.offset, range.offset + range.size);
    for (; size < body.size; size += kCopyBytes) sink(std::string_view(kZeros).substr(0, body.size - size));
    position = body.offset + body.size;
  }
  copy(position, file.size);
}

}  // namespace davit
