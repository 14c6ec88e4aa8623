#include "host/nvml.h"

#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/process.h"
#include "host/capabilities.h"
#include "host/host_json.h"
#include "host/procfs.h"
#include "host/programs.h"

namespace davit {
namespace {

using std::chrono::milliseconds;

/// The next message. A driver library may print lines of its own, which are passed over.
std::optional<Json> next_message(Child& child, milliseconds timeout) {
  for (int skipped = 0; skipped < 1000; ++skipped) {
    const auto line = child.read_line(timeout);
    if (!line) break;
    if (auto message = Json::parse(*line, nullptr, false); message.is_object()) return message;
  }
  return std::nullopt;
}

std::string why_silent(Child& child, milliseconds timeout) {
  if (child.timed_out()) return concat("NVML did not answer within ", timeout.count() / 1000, " s");
  const int status = child.finish(milliseconds(500));
  if (status == 127) return concat(nvml_program(), " cannot be run");
  return status > 128 ? concat("NVML crashed with signal ", status - 128) : concat("NVML exited with status ", status);
}

Gpu gpu_from(const Json& message) {
  auto gpu = message.get<Gpu>();
  gpu.pci_bus_id = canonical_bus_id(gpu.pci_bus_id).value_or("");
  for (auto& far_end : gpu.nvlinks) far_end = canonical_bus_id(far_end).value_or(far_end);
  for (size_t i = 0; i < gpu.mig_devices.size(); ++i) {
    auto& profile = gpu.mig_devices[i].profile;
    profile = cut(profile, " MIG ").second;
    const auto ending = cut(string_at(message["mig_devices"][i], {"instance_profile"}), "gb").second;
    if (profile.ends_with("gb")) profile += ending;
  }
  return gpu;
}

/// Asks about each GPU that `gpus` lacks in a child of its own, so that one that hangs or crashes NVML holds up no
/// other.
void ask_about_rest(const NvmlLibrary& nvml, size_t count, std::vector<Gpu>& gpus) {
  const size_t first = gpus.size();
  std::deque<Child> children;
  for (size_t index = first; index < count; ++index) {
    children.emplace_back(Strings{nvml_program(), "inventory", nvml.path, concat(index)},
                          Strings{library_path_variable(nvml.folders)}, Child::Stderr::kDiscarded);
  }
  std::vector<Json> answers(children.size());
  size_t starting = children.size();
  const auto timeout = [&]() -> milliseconds { return starting > 0 ? nvml.start_timeout : nvml.timeout; };
  read_together(children, timeout, [&](size_t child, const std::string& line) {
    auto message = Json::parse(line, nullptr, false);
    starting -= message.contains("count") || message.contains("error");
    if (message.contains("index")) answers[child] = std::move(message);
    return answers[child].is_null();
  });
  for (size_t child = 0; child < children.size(); ++child) {
    auto& gpu = gpus.emplace_back(answers[child].is_null() ? Gpu() : gpu_from(answers[child]));
    if (!answers[child].is_null()) continue;
    gpu.is_hung = children[child].timed_out();
    gpu.nvml_failed = true;
    gpu.problem = why_silent(children[child], timeout());
  }
}

}  // namespace

std::string library_path_variable(Strings folders) {
  std::erase_if(folders, [](const Path& folder) { return exists(under(folder, "libc.so.6")); });
  return "LD_LIBRARY_PATH=" + join(folders, ":");
}

std::chrono::seconds driver_start_timeout(const Settings& settings) {
  const auto gpus = std::ssize(list_folder(settings.on_host("proc/driver/nvidia/gpus")));
  return std::chrono::seconds(settings.nvml_timeout_seconds) * (2 + std::max<int64_t>(gpus, 1));
}

std::string nvml_name(const Host& host, const std::string& uuid) {
  const auto gpu = std::ranges::find(host.gpus, uuid, &Gpu::uuid);
  return gpu == host.gpus.end() || gpu->pci_bus_id.empty() ? uuid : concat(uuid, "@", gpu->pci_bus_id);
}

NvmlLibrary find_nvml(const Driver& driver, const Settings& settings) {
  NvmlLibrary nvml{
      settings.nvml_library, {}, std::chrono::seconds(settings.nvml_timeout_seconds), driver_start_timeout(settings)};
  const auto consider = [&](const Path& source) {
    const auto name = name_of(source);
    if (library_stem(name) == "libnvidia-ml" && nvml.path.empty()) nvml.path = source;
    if (library_stem(name) == "libnvidia-ml" || library_stem(name) == "libcuda")
      add_once(nvml.folders, parent_of(source));
  };
  for (const auto& file : driver.files) {
    if (file.abi == kNativeAbi) consider(file.source);
  }
  for (const auto& file : driver.fixed_files) consider(file.source);
  return nvml;
}

std::vector<Json> call_nvml(const NvmlLibrary& nvml, const std::string& command, const Strings& words) {
  if (words.empty()) return {};
  constexpr const char* kRemedy = "find the cause with: davit doctor";
  if (nvml.path.empty()) throw Error("libnvidia-ml is not installed", kRemedy);
  Strings argv = {nvml_program(), command, nvml.path};
  argv.insert(argv.end(), words.begin(), words.end());
  Child child(argv, {library_path_variable(nvml.folders)}, Child::Stderr::kDiscarded);
  // A change of MIG mode resets the GPU.
  const auto timeout = nvml.start_timeout + nvml.timeout * (command == "change" ? 9 : 0);
  std::vector<Json> lines;
  while (auto line = next_message(child, timeout)) {
    if (line->contains("error")) {
      throw Error("NVML failed: " + string_at(*line, {"error"}), ::geteuid() == 0 ? kRemedy : "run this as root");
    }
    lines.push_back(std::move(*line));
  }
  const bool refused = !lines.empty() && number_at(lines.back(), {"status"}).value_or(0) != 0;
  if (!refused && lines.size() < (command == "vgpu-names" ? 1 : words.size()))
    throw Error(why_silent(child, timeout), kRemedy);
  child.finish(nvml.timeout);
  return lines;
}

NvmlReport ask_nvml(const NvmlLibrary& nvml) {
  NvmlReport report;
  if (nvml.path.empty()) {
    report.failure = "libnvidia-ml is not installed";
    return report;
  }
  Child child({nvml_program(), "inventory", nvml.path}, {library_path_variable(nvml.folders)},
              Child::Stderr::kDiscarded);
  const auto system = next_message(child, nvml.start_timeout);
  if (!system || system->contains("error")) {
    report.failure = system ? string_at(*system, {"error"}) : why_silent(child, nvml.start_timeout);
    return report;
  }
  report.driver_version = string_at(*system, {"driver_version"});
  if (const auto cuda = number_at(*system, {"cuda"}))
    report.cuda_version = concat(*cuda / 1000, ".", *cuda % 1000 / 10);
  const size_t count = number_at(*system, {"count"}).value_or(0);
  // One child is cheapest while the GPUs answer promptly.
  while (report.gpus.size() < count) {
    const auto message = next_message(child, nvml.timeout / 10);
    if (!message) break;
    report.gpus.push_back(gpu_from(*message));
  }
  if (report.gpus.size() < count) {
    ask_about_rest(nvml, count, report.gpus);
  } else {
    child.finish(nvml.timeout);
  }
  for (auto& gpu : report.gpus) gpu.index = static_cast<int>(&gpu - report.gpus.data());
  return report;
}

Strings ask_dxcore(const Path& library, milliseconds timeout) {
  Child child({nvml_program(), "wsl-stores", library}, {}, Child::Stderr::kDiscarded);
  return strings_at(next_message(child, timeout).value_or(Json()), {"stores"});
}

}  // namespace davit
