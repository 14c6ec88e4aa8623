#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/yaml.h"
#include "cmd/davit/commands.h"
#include "health/checkup.h"
#include "health/policy.h"
#include "host/discover.h"
#include "host/driver_lock.h"
#include "plan/select.h"

namespace davit {
namespace {

std::optional<Json> given_health_config(const Arguments& arguments) {
  if (!arguments.has("config-file")) return std::nullopt;
  const auto path = arguments.value("config-file");
  const auto text = read_file(path, kMiB);
  if (!text) throw BadInput("there is no file " + path, "correct its name");
  const auto file = parse_yaml(*text, path);
  const auto own = file.is_null() ? ConfigValue{file, path} : ConfigValue{file, path}.field("davit");
  if (!own.is_set() && !file.is_null() && !file.contains("version"))
    throw BadInput(path + " has no section `davit`", "start it with: davit: {health: ...}");
  const Json config = own.is_set() ? own.field("health").json : Json();
  HealthPolicy::read({config, path + ": davit.health"});
  return std::optional<Json>(std::in_place, config);
}

std::string state_of(const Gpu& gpu, const Checkup& checkup, const GpuHistory& history) {
  auto worst = Action::kIgnore;
  for (const auto& verdict : checkup.ledger.verdicts) {
    if (verdict.gpu == gpu.uuid) worst = std::max(worst, verdict.action);
  }
  if (worst >= Action::kReset) return name_of(worst);
  if (!gpu.problem.empty()) return "unusable";
  const auto failing = history.spells.find("nvml-error");
  const bool is_unseen = !gpu.compute_capability || checkup.unseen.contains(gpu.uuid) ||
                         (failing != history.spells.end() && failing->second.calm_since == 0);
  return worst == Action::kDegraded ? name_of(worst) : is_unseen ? "unknown" : "healthy";
}

Json health_json(const Gpu& gpu, Checkup& checkup) {
  const auto& ledger = checkup.ledger;
  const auto& history = checkup.ledger.gpus[gpu.uuid];
  Json entry = {{"index", gpu.index},
                {"uuid", gpu.uuid},
                {"state", state_of(gpu, checkup, history)},
                {"verdicts", Json::array()},
                {"suspected", Json::array()},
                {"xids", Json::object()},
                {"problem", gpu.problem.empty() ? Json() : Json(gpu.problem)}};
  Strings judged;
  for (const auto& verdict : ledger.verdicts) {
    if (verdict.gpu != gpu.uuid) continue;
    entry["verdicts"].push_back(verdict_json(verdict));
    judged.push_back(verdict.signal);
  }
  for (const auto& [signal, spell] : history.spells) {
    if (spell.calm_since == 0 && !contains(judged, signal)) entry["suspected"].push_back(signal);
  }
  for (const auto& [xid, count] : history.xids) entry["xids"][concat(xid)] = count;
  return entry;
}

std::string health_text(const Node& node, const Json& gpus) {
  std::vector<Strings> rows = {{"GPU", "STATE", "XIDS", "UUID"}};
  std::string details;
  for (const auto& gpu : gpus) {
    const auto index = to_text(gpu["index"]);
    Strings xids;
    for (const auto& item : gpu["xids"].items())
      xids.push_back(item.key() + (item.value() == 1 ? "" : concat(" (", to_text(item.value()), " times)")));
    rows.push_back({index, string_at(gpu, {"state"}), xids.empty() ? "-" : join(xids, ", "), string_at(gpu, {"uuid"})});
    for (const auto& verdict : gpu["verdicts"]) {
      const auto text = [&](const char* key) { return printable(string_at(verdict, {key})); };
      const auto device = find_device(node, text("device"));
      details += concat("GPU ", device ? device->index() : index, ": ", text("cause"), "\n  ", text("signal"), ", ",
                        text("action"), " since ", utc_text(verdict["since"]), "\n  ", text("next_step"), "\n");
    }
    for (const auto& signal : strings_at(gpu, {"suspected"}))
      details += concat("GPU ", index, ": ", printable(signal), " is seen, and counts if it lasts\n");
    if (gpu["state"] == "unknown")
      details += concat("GPU ", index, ": the driver does not tell how it is\n  run: davit doctor\n");
    if (gpu["state"] == "unusable")
      details += concat("GPU ", index, ": ", printable(string_at(gpu, {"problem"})), "\n  run: davit doctor\n");
  }
  return table(rows) + (details.empty() ? "" : "\n") + details;
}

int show_health(const Arguments& arguments) {
  const auto config = given_health_config(arguments);
  const auto settings = load_settings();
  const auto node = discover(settings, Freshness::kFresh);
  auto checkup = check_up(node, config, settings);
  const auto& [ledger, is_watched, problem, unseen] = checkup;
  auto gpus = Json::array();
  for (const auto& gpu : node.gpus) gpus.push_back(health_json(gpu, checkup));
  auto recent = Json::array();
  for (const auto& event : ledger.recent)
    recent.push_back({{"time", event.time}, {"over", event.is_over}, {"verdict", verdict_json(event.verdict)}});
  print(arguments.is_on("json") ? pretty({{"watched", is_watched}, {"gpus", gpus}, {"recent", recent}})
                                : health_text(node, gpus));
  warn(node.warnings);
  if (!problem.empty()) warn({problem});
  if (config && is_watched) warn({"davit-node is running, so its configuration holds and not that file"});
  return std::ranges::all_of(gpus,
                             [](const Json& gpu) { return gpu["state"] == "healthy" || gpu["state"] == "degraded"; })
             ? 0
             : 1;
}

int clear_health(const Arguments& arguments) {
  if (arguments.operands.empty()) throw BadInput("a GPU is needed", "give its index or UUID, or all");
  const auto settings = load_settings();
  const auto node = discover(settings, Freshness::kRecent);
  const auto before = read_health(settings).verdicts;
  auto cleared = Json::array();
  std::string text;
  for (const auto* gpu : gpus_named(node, arguments.operands)) {
    clear_verdicts(settings, gpu->uuid, ClearedBy::kPerson);
    for (const auto& verdict : before) {
      if (verdict.gpu != gpu->uuid) continue;
      cleared.push_back(verdict_json(verdict));
      text += concat("GPU ", gpu->index, ": cleared ", printable(verdict.signal), "\n");
    }
  }
  print(arguments.is_on("json") ? pretty({{"cleared", cleared}}) : text.empty() ? "there was no verdict\n" : text);
  return 0;
}

int show_policy(const Arguments& arguments) {
  const auto given = given_health_config(arguments);
  const Json config = given ? *given : read_ledger(load_settings()).config;
  const auto policy = HealthPolicy::read({config, "davit.health"});
  Strings signals;
  for (const auto& rule : signal_rules()) signals.emplace_back(rule.signal);
  for (const auto& [signal, action] : policy.overrides) add_once(signals, signal);
  auto report = Json::object();
  std::vector<Strings> rows = {{"SIGNAL", "ACTION", "MEANING"}};
  for (const auto& signal : signals) {
    rows.push_back({signal, name_of(policy.action_for(signal).value_or(Action::kIgnore)),
                    std::string(signal_rule(signal)->meaning)});
    report[signal] = {{"action", rows.back()[1]}, {"meaning", rows.back()[2]}};
  }
  print(arguments.is_on("json") ? pretty(report) : table(rows));
  return 0;
}

int pause_for_command(const Arguments& arguments) {
  auto words = arguments.operands;
  if (words.empty())
    throw BadInput("a command is needed", "for example: davit health pause -- rmmod nvidia_uvm nvidia");
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  const DriverPause pause(load_settings());
  pid_t pid = 0;
  errno = ::posix_spawnp(&pid, argv[0], nullptr, nullptr, argv.data(), environ);
  if (errno != 0) throw os_error("run", words[0]);
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0));
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

Command health_command() {
  const Flag config{"config-file", "FILE", "a config file of davit-node's; by default the one last used"};
  return {.name = "health",
          .summary = "say which GPUs are at fault, why, and what to do",
          .flags = {config, json_flag()},
          .run = show_health,
          .subcommands = {
              {"clear", "end GPUs' verdicts, and forget their failures", {json_flag()}, clear_health, {}, "GPU..."},
              {"policy", "list what each signal leads to", {config, json_flag()}, show_policy},
              {"pause",
               "run a command while davit-node lets go of the driver",
               {},
               pause_for_command,
               {},
               "-- COMMAND..."}}};
}

}  // namespace davit
