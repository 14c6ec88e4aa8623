#include "health/ledger.h"

#include "base/file.h"
#include "base/state_file.h"
#include "health/kernel_log.h"
#include "health/policy.h"

namespace davit {

void to_json(Json& json, Action action) { json = name_of(action); }

void from_json(const Json& json, Action& action) {
  for (action = Action::kIgnore; action != Action::kPerson && json != name_of(action);)
    action = static_cast<Action>(static_cast<int>(action) + 1);
}

DAVIT_JSON_STRUCT(Verdict, gpu, device, signal, action, cause, next_step, since)
DAVIT_JSON_STRUCT(HealthEvent, verdict, time, is_over)
DAVIT_JSON_STRUCT(Spell, since, calm_since)
DAVIT_JSON_STRUCT(Meter, count, level, time)
DAVIT_JSON_STRUCT(GpuHistory, xids, last_xid, failures, most_nvlinks, spells, meters, cleared_at_ms, first_record,
                  most_pcie_lanes)
DAVIT_JSON_STRUCT(Ledger, boot, next_record, config, verdicts, recent, gpus)

namespace {

constexpr int kLedgerFormat = 1;
constexpr size_t kRecentEvents = 50;

void remember(std::vector<HealthEvent>& recent, HealthEvent event) {
  if (recent.size() >= kRecentEvents) recent.erase(recent.begin());
  recent.push_back(std::move(event));
}

void change_ledger(const Settings& settings, const std::function<void(Ledger&)>& change) {
  const Fd lock = lock_ledger(settings, std::chrono::seconds(30));
  if (!lock) throw Error("cannot change " + ledger_path(settings), "run this as root");
  auto ledger = read_ledger(settings);
  change(ledger);
  store_ledger(ledger, settings);
}

}  // namespace

void Ledger::add(Verdict verdict, int64_t now) {
  const auto same = std::ranges::find_if(
      verdicts, [&](const Verdict& other) { return other.device == verdict.device && other.signal == verdict.signal; });
  const bool is_news = same == verdicts.end() || same->action != verdict.action;
  verdict.since = is_news ? now : same->since;
  if (is_news) remember(recent, {verdict, now, false});
  (same == verdicts.end() ? verdicts.emplace_back() : *same) = std::move(verdict);
}

void Ledger::end(const std::function<bool(const Verdict&)>& is_over, int64_t now) {
  for (const auto& verdict : verdicts) {
    if (is_over(verdict)) remember(recent, {verdict, now, true});
  }
  std::erase_if(verdicts, is_over);
}

void Ledger::enter_boot(const std::string& boot_id, int64_t now) {
  if (boot == boot_id || std::exchange(boot, boot_id).empty()) return;
  next_record = 0;
  end([](const Verdict& verdict) { return verdict.action != Action::kPerson || verdict.signal == kBeingReset; }, now);
  for (auto& [uuid, history] : gpus) {
    history.spells.clear();
    history.meters.clear();
    history.last_xid = history.most_pcie_lanes = 0;
    history.cleared_at_ms = 0;
    history.first_record = 0;
  }
}

HealthReport Ledger::report() const {
  HealthReport report{verdicts, recent, {}, {}};
  for (const auto& [uuid, history] : gpus) {
    if (history.xids.empty()) continue;
    report.xids[uuid] = history.xids;
    report.last_xid[uuid] = history.last_xid;
  }
  return report;
}

Json verdict_json(const Verdict& verdict) { return verdict; }

std::string ledger_text(const Ledger& ledger) {
  return to_text({{"format", kLedgerFormat}, {"health", ledger}}) + "\n";
}

Ledger parse_ledger(const std::string& text, const Path& source) {
  try {
    const auto stored = parse_json(text, source);
    if (number_at(stored, {"format"}) == kLedgerFormat) return stored.at("health").get<Ledger>();
  } catch (const std::exception&) {  // as for a later format
  }
  throw Error(source + " is damaged, or from a later davit", "a running agent writes it anew; else run: davit health");
}

Path health_folder(const Settings& settings) { return under(settings.state_dir, "health"); }

Path ledger_path(const Settings& settings) { return under(health_folder(settings), "verdicts.json"); }

Fd lock_ledger(const Settings& settings, std::chrono::milliseconds patience) {
  try {
    make_folders(health_folder(settings));
  } catch (const Error&) {
    return Fd();
  }
  return lock_file(under(health_folder(settings), "lock"), patience);
}

void store_ledger(const Ledger& ledger, const Settings& settings) {
  write_state(ledger_path(settings), kLedgerFormat, ledger_text(ledger));
}

Ledger read_ledger(const Settings& settings) {
  const auto text = read_file(ledger_path(settings));
  auto ledger = text ? parse_ledger(*text, ledger_path(settings)) : Ledger();
  ledger.enter_boot(boot_id_of(settings), std::time(nullptr));
  return ledger;
}

HealthReport read_health(const Settings& settings) { return read_ledger(settings).report(); }

void clear_verdicts(const Settings& settings, const std::string& gpu, ClearedBy by) {
  const auto logged = KernelLog(settings).read();
  const auto since_boot = std::chrono::steady_clock::now().time_since_epoch();
  change_ledger(settings, [&](Ledger& ledger) {
    const auto is_mended = [&](const Verdict& verdict) {
      return verdict.gpu == gpu && (by == ClearedBy::kPerson || verdict.action != Action::kPerson ||
                                    verdict.signal == kBeingReset || verdict.signal == kValidationFailed);
    };
    ledger.end(is_mended, std::time(nullptr));
    auto& history = ledger.gpus[gpu];
    history.last_xid = 0;
    history.spells.clear();
    for (auto& [signal, meter] : history.meters) meter.level = 0;
    history.cleared_at_ms = since_boot / std::chrono::milliseconds(1);
    if (!logged.empty()) history.first_record = logged.back().record + 1;
    if (by != ClearedBy::kPerson) return;
    history.failures.clear();
    history.most_nvlinks = history.most_pcie_lanes = 0;
  });
}

void add_verdict(const Settings& settings, const Verdict& verdict) {
  change_ledger(settings, [&](Ledger& ledger) {
    auto whole = verdict;
    if (whole.device.empty()) whole.device = whole.gpu;
    if (whole.next_step.empty()) whole.next_step = next_step_for(whole.signal, whole.action, whole.gpu);
    ledger.add(std::move(whole), std::time(nullptr));
  });
}

void end_verdict(const Settings& settings, const std::string& gpu, const std::string& signal) {
  change_ledger(settings, [&](Ledger& ledger) {
    ledger.end([&](const Verdict& verdict) { return verdict.gpu == gpu && verdict.signal == signal; },
               std::time(nullptr));
  });
}

}  // namespace davit
