#include "maintenance/state.h"

#include <ctime>

#include "base/error.h"
#include "base/version.h"

namespace davit {

NLOHMANN_JSON_SERIALIZE_ENUM(Work, {{Work::kNone, ""},
                                    {Work::kReset, "reset"},
                                    {Work::kReboot, "reboot"},
                                    {Work::kDriver, "driver"},
                                    {Work::kValidate, "validate"}})
NLOHMANN_JSON_SERIALIZE_ENUM(
    Phase, {{Phase::kNotice, "notice"}, {Phase::kEvict, "evict"}, {Phase::kWork, "work"}, {Phase::kStuck, "stuck"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Ending, {{Ending::kNone, ""},
                                      {Ending::kDone, "done"},
                                      {Ending::kFailed, "failed"},
                                      {Ending::kPostponed, "postponed"}})

DAVIT_JSON_STRUCT(DriverChoice, version, tag)
DAVIT_JSON_STRUCT(NodeReport, boot, installs, driver, last_driver, gpu_count, need, gpus, cause, order, pods, monitors,
                  step, released, ending, message, can_reboot, unmet)
DAVIT_JSON_STRUCT(WorkOrder, id, work, phase, since, evict_at, is_idle, gpus, cause, boot, gpu_count, from, to,
                  is_rollback, note)
DAVIT_JSON_STRUCT(PastWork, work, ending, time, gpus, message)
DAVIT_JSON_STRUCT(MaintenanceRecord, last_id, order, cordoned, last, halt, halt_reason, taint, guards)
DAVIT_JSON_STRUCT(Halt, driver, node, uid, reason)

namespace {

constexpr int kMaintenanceFormat = 1;
constexpr size_t kMaxAnnotationBytes = 128 << 10;
constexpr size_t kMaxOrderedGpus = 128;

/// Leaves out what reading would assume, as every watcher of Nodes carries these bytes.
void add_stated(const Json& value, Json& out) {
  for (const auto& item : value.items()) {
    auto part = item.value().is_object() ? Json::object() : item.value();
    if (part.is_object()) add_stated(item.value(), part);
    if (!part.empty() && part != Json("") && part != 0 && part != false) out[item.key()] = std::move(part);
  }
}

std::string annotation_text(const Json& value) {
  Json out = {{"format", kMaintenanceFormat}};
  add_stated(value, out);
  return to_text(out);
}

template <typename Value>
std::optional<Value> annotation_value(std::string_view text) {
  if (text.empty() || text.size() > kMaxAnnotationBytes) return std::nullopt;
  try {
    const auto json = parse_json(text, "an annotation");
    if (number_at(json, {"format"}) == kMaintenanceFormat) return json.get<Value>();
  } catch (const Error&) {
  } catch (const Json::exception&) {
  }
  return std::nullopt;
}

bool is_plain_word(std::string_view text, size_t limit) {
  return text.size() <= limit &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '.' || c == '_'; });
}

bool is_sound(const DriverChoice& choice) {
  if (choice.version.empty()) return choice.tag.empty();
  return is_driver_version(choice.version) && (choice.tag.empty() || is_driver_tag(choice.tag));
}

}  // namespace

std::string name_of(Work work) { return Json(work); }

bool is_driver_version(std::string_view text) {
  if (text.size() > 20 || text.find_first_not_of("0123456789.") != std::string_view::npos) return false;
  const auto version = Version::parse(text);
  return version && version->size() >= 2 && version->size() <= 3 && version->part(0) >= 100;
}

bool is_driver_tag(std::string_view text) {
  const auto [version, system] = cut(text, "-");
  return is_driver_version(version) && is_plain_word(text, 63) && !system.empty() && std::isalnum(system.back());
}

std::string WorkOrder::title() const {
  if (work == Work::kDriver)
    return concat(is_rollback ? "return to driver " : "installation of driver ", goal().name());
  if (work == Work::kValidate) return "validation of the new node";
  return concat(work == Work::kReset ? "reset of " : "reboot for ", join(gpus, ", "));
}

std::string to_annotation(const NodeReport& report) { return annotation_text(report); }
std::string to_annotation(const MaintenanceRecord& record) { return annotation_text(record); }

std::optional<NodeReport> read_report(std::string_view text) {
  auto report = annotation_value<NodeReport>(text);
  if (!report || report->gpus.size() > kMaxOrderedGpus || !is_plain_word(report->boot, 64) ||
      !std::ranges::all_of(report->gpus, [](const auto& uuid) { return is_plain_word(uuid, 64); }) ||
      !is_sound({report->driver, {}}) || !is_sound({report->last_driver, {}})) {
    return std::nullopt;
  }
  if (!is_repair(report->need)) report->need = Work::kNone;
  for (auto* words : {&report->cause, &report->unmet, &report->step, &report->message})
    *words = printable(*words).substr(0, 600);
  return report;
}

std::optional<MaintenanceRecord> read_record(std::string_view text) {
  if (text.empty()) return MaintenanceRecord();
  auto record = annotation_value<MaintenanceRecord>(text);
  if (record && record->order && !(is_sound(record->order->from) && is_sound(record->order->to))) return std::nullopt;
  return record;
}

std::string to_annotation(const Halts& halts) { return to_text({{"format", 1}, {"halts", halts}}); }

std::optional<Halts> read_halts(std::string_view text) {
  if (text.empty()) return Halts();
  try {
    const auto stored = parse_json(text, kHaltsAnnotation);
    if (number_at(stored, {"format"}) == 1) return stored.at("halts").get<Halts>();
  } catch (const std::exception&) {  // the caller says what to do
  }
  return std::nullopt;
}

}  // namespace davit
