#include "inject/runtime_call.h"

namespace davit {
namespace {

/// The flags of runc and crun whose value may be the next word, which must not be taken for the command or the id.
constexpr std::string_view kFlagsWithValue[] = {
    "root",           "log",      "log-format",   "log-level",    "criu",   "rootless", "cgroup-manager", "bundle", "b",
    "console-socket", "pid-file", "pidfd-socket", "preserve-fds", "config", "f"};

/// The commands of runc, crun and runsc. Before one of these, any other word is the value of a flag.
constexpr std::string_view kCommands[] = {
    "checkpoint", "create", "delete", "events", "exec",  "features", "help",   "kill", "list", "pause", "ps",
    "restore",    "resume", "run",    "spec",   "start", "state",    "update", "wait", "do",   "debug", "mounts"};

/// crun also takes `file:PATH`, and names of logs that are no file.
Path log_file_in(const std::string& destination) {
  const auto [kind, rest] = cut(destination, ":");
  if (kind == destination) return destination;
  return kind == "file" ? rest : kind == "journald" || kind == "syslog" ? "" : destination;
}

}  // namespace

RuntimeCall parse_runtime_call(const Strings& words) {
  RuntimeCall call;
  for (size_t i = 0; i < words.size(); ++i) {
    const auto& word = words[i];
    if (!word.starts_with('-')) {
      const bool follows_flag = i > 0 && words[i - 1].starts_with('-') && !has_substring(words[i - 1], "=");
      if (call.command.empty() && follows_flag && !contains(kCommands, word)) continue;
      (call.command.empty() ? call.command : call.container) = word;
      if (!call.takes_bundle()) break;
      continue;
    }
    auto [name, value] = cut(word.substr(word.starts_with("--") ? 2 : 1), "=");
    if (!has_substring(word, "=") && contains(kFlagsWithValue, name) && i + 1 < words.size()) value = words[++i];
    if (name == "bundle" || name == "b") call.bundle = value;
    if (word.starts_with("-b") && name != "b" && name != "bundle") call.bundle = word.substr(2);
    if ((name == "config" || name == "f") && call.takes_bundle() && value != "config.json") call.config = value;
    if (name == "log") call.log_file = log_file_in(value);
    if (name == "log-format") call.json_log = value == "json";
  }
  return call;
}

}  // namespace davit
