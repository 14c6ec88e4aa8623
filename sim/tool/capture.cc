#include "tool/capture.h"

#include <set>

#include "base/error.h"
#include "base/version.h"
#include "host/procfs.h"
#include "state.h"
#include "tool/capture_gpu.h"

namespace davit::sim {
namespace {

constexpr std::string_view kNoHandle = "Unable to determine the device handle for ";
constexpr const char* kHowToCapture = "take it again with: nvidia-smi -q -x > FILE";

/// The ASCII of a text, also if that is UTF-16, as PowerShell writes it.
std::string without_zeros(std::string_view text) {
  std::string narrow(text);
  std::erase(narrow, '\0');
  return narrow;
}

/// By PCI address, and so in NVML's order.
using CapturedGpus = std::map<std::pair<size_t, std::string>, Json>;

/// Returns null if the address is taken.
Json* add_at(CapturedGpus& gpus, const std::string& address, Json entry) {
  entry["pci"] = concat("pci", address.substr(0, address.rfind(':')), "/", address);
  const auto [place, is_new] = gpus.try_emplace({address.size(), address}, std::move(entry));
  return is_new ? &place->second : nullptr;
}

/// For a GPU with no handle, nvidia-smi prints a line with its address in place of an element.
void add_unreachable(const std::string& text, CapturedGpus& gpus) {
  for (const auto& line : split(text, "\r\n")) {
    auto rest = cut(line, kNoHandle).second;
    if (lower(rest).starts_with("gpu")) rest.erase(0, 3);
    for (auto word : split(rest, " ")) {
      if (word.ends_with(':')) word.pop_back();
      if (const auto address = canonical_bus_id(word)) add_at(gpus, *address, {{"faults", {{"fault", "lost"}}}});
    }
  }
}

/// A GPU that failed to say what it is gets the model of a sibling.
void fill_from_siblings(Json& gpus, const std::string& source) {
  for (size_t index = 0; auto& gpu : gpus) {
    const bool has_failed = gpu["faults"].contains("fault") || gpu["faults"].contains("failing");
    const auto sibling = std::ranges::find_if(gpus, [&](const Json& other) {
      return other.contains("name") && other.contains("memory-mib") &&
             (!gpu.contains("name") || at(gpu, {"name"}) == at(other, {"name"}));
    });
    if (has_failed && sibling != gpus.end()) {
      for (const auto* key : {"name", "compute-capability", "brand", "device-id", "memory-mib", "reserved-mib",
                              "pci-class", "virtualization", "fabric", "cluster", "clique", "mig-slices"}) {
        if (!gpu.contains(key) && sibling->contains(key)) gpu[key] = Json((*sibling)[key]);
      }
      if (!gpu.contains("mig") && sibling->contains("mig")) gpu["mig"] = Json::array();
      gpu.erase("free-mib");
    }
    if (!gpu.contains("name") || !gpu.contains("compute-capability")) {
      throw BadInput(concat("GPU ", index, " of ", source, " does not tell its model"),
                     "give it a product_name and a product_architecture, such as Ampere");
    }
    ++index;
  }
}

bool is_gpu_uuid(const std::string& text) {
  return text.size() == 40 && text.starts_with("GPU-") &&
         text.find_first_not_of("0123456789abcdef-", 4) == std::string::npos;
}

/// People scrub identifiers before they publish a capture, and a lost GPU has none.
void make_identities_unique(Json& gpus, const std::string& source, Strings& notes) {
  std::set<std::string> uuids;
  std::set<int64_t> minors;
  for (size_t index = 0; auto& gpu : gpus) {
    if (const auto uuid = string_at(gpu, {"uuid"}); !is_gpu_uuid(uuid) || !uuids.insert(uuid).second) {
      gpu.erase("uuid");
      notes.push_back(concat("GPU ", index, " of ", source, " has no UUID of its own, so one is made up"));
    }
    const auto minor = number_at(gpu, {"minor"});
    if (!minor || *minor >= kMaxGpus || !minors.insert(*minor).second) gpu.erase("minor");
    ++index;
  }
  for (int64_t next = 0; auto& gpu : gpus) {
    while (!gpu.contains("minor") && !minors.insert(next).second) ++next;
    if (!gpu.contains("minor")) gpu["minor"] = next;
  }
}

/// A capture lists no NVLink. A GPU in a fabric has 18 to switches, and each of eight A100 modules has 12.
void assume_links(Json& profile) {
  auto& gpus = profile["gpus"];
  int switches = 0;
  bool spans_nodes = false;
  for (auto& gpu : gpus) {
    const bool is_a100_board =
        gpus.size() >= 8 && gpu["compute-capability"] == "8.0" && has_substring(string_at(gpu, {"name"}), "SXM");
    if (!gpu.contains("fabric") && !is_a100_board) continue;
    gpu["nvlinks"] = is_a100_board ? 12 : 18;
    spans_nodes |= string_at(gpu, {"cluster"}).find_first_not_of("0-") != std::string::npos;
    switches = is_a100_board ? 6 : gpu["compute-capability"] == "9.0" ? 4 : 2;
  }
  // A rack's switches are in trays of their own.
  profile["nvswitches"] = spans_nodes ? 0 : switches;
  profile["imex"] = spans_nodes;
}

void add_platform(const std::vector<Element>& gpus, Json& profile) {
  const auto any = [&](const auto& test) { return std::ranges::any_of(gpus, test); };
  if (any([](const Element& gpu) { return !gpu["driver_model/current_dm"].text().empty(); }))
    profile["platform"] = "wsl";
  if (any([](const Element& gpu) { return gpu["product_name"].text().ends_with("(nvgpu)"); })) {
    profile["platform"] = "tegra";
    for (auto& gpu : profile["gpus"]) gpu.erase("pci");
  }
  // Only the open module has HMM, or drives Blackwell.
  profile["open-module"] = any([](const Element& gpu) {
    return gpu["addressing_mode"].is("hmm") || gpu["addressing_mode"].is("ats") ||
           gpu["product_architecture"].is("blackwell");
  });
}

pugi::xml_node parse_capture(std::string_view text, const std::string& source, pugi::xml_document& document) {
  const auto narrow = without_zeros(text);
  if (!has_substring(narrow, "<nvidia_smi_log")) {
    throw BadInput(
        concat(source, has_substring(narrow, kNoHandle) ? " has only nvidia-smi's error about a lost GPU"
                                                        : " is not nvidia-smi's XML"),
        has_substring(narrow, kNoHandle) ? "capture the other GPUs with: nvidia-smi -q -x -i LIST" : kHowToCapture);
  }
  // nvidia-smi may break off at a lost GPU.
  const bool ends_at_loss = has_substring(split(narrow, "\r\n").back(), kNoHandle);
  const auto result = document.load_buffer(text.data(), text.size());
  if (!result && !(ends_at_loss && result.status == pugi::status_end_element_mismatch)) {
    const auto before = std::string_view(narrow).substr(0, result.offset);
    throw BadInput(concat(source, " is damaged or cut short at line ", std::ranges::count(before, '\n') + 1, ": ",
                          lower(result.description())),
                   kHowToCapture);
  }
  return document.child("nvidia_smi_log");
}

}  // namespace

bool is_from_smi(std::string_view text) {
  const auto narrow = without_zeros(text);
  // A profile's comments may quote nvidia-smi.
  if (has_substring(narrow, "compute-capability")) return false;
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"<nvidia_smi_log", "<?xml", "NVSMI LOG", "NVIDIA-SMI ",
                                              "Failed to initialize NVML", "No devices were found", kNoHandle},
      [&](std::string_view mark) { return has_substring(narrow, mark); });
}

Json profile_of_capture(std::string_view text, const std::string& source, Strings& notes) {
  pugi::xml_document document;
  const Element log(parse_capture(text, source, document), source, notes);
  if (document.child("nvidia_smi_log").next_sibling("nvidia_smi_log"))
    log.note("has several captures, and the first is used");
  const auto elements = log.children("gpu");
  if (elements.empty()) throw BadInput(source + " lists no GPU", kHowToCapture);
  if (elements.size() > kMaxGpus) throw BadInput(concat(source, " has over ", kMaxGpus, " GPUs"), "remove some");

  CapturedGpus found;
  for (size_t index = 0; const auto& element : elements) {
    const auto gpu = element.described_as(concat("GPU ", index++, " of ", source));
    auto address = canonical_bus_id(gpu.attribute("id"));
    if (!address) address = canonical_bus_id(gpu["pci/pci_bus_id"].text());
    if (!address) gpu.note("has no PCI address, so one is made up");
    if (!add_at(found, address.value_or(concat("ffff:", hex(index, 2), ":00.0")), entry_of_capture(gpu)))
      throw BadInput(gpu.origin() + " has the PCI address of another", "give each gpu element an id of its own");
  }
  add_unreachable(without_zeros(text), found);
  auto gpus = Json::array();
  for (auto& [address, entry] : found) gpus.push_back(std::move(entry));
  fill_from_siblings(gpus, source);
  make_identities_unique(gpus, source, notes);
  if (const auto attached = log["attached_gpus"].number(); attached > std::ssize(gpus))
    log.note(concat("describes only ", gpus.size(), " of the machine's ", *attached, " GPUs"));

  const auto driver = log[Version::parse(log["driver_version"].text()) ? "driver_version" : "kmd_version"].text();
  if (driver.empty()) throw BadInput(source + " has no driver_version", kHowToCapture);
  const auto cuda = log[Version::parse(log["cuda_version"].text()) ? "cuda_version" : "cuda_umd_version"].text();
  Json profile = {{"version", 1}, {"driver", driver}, {"cuda", cuda}, {"gpus", std::move(gpus)}};
  assume_links(profile);
  add_platform(elements, profile);
  return profile;
}

}  // namespace davit::sim
