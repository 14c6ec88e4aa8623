#include "base/command.h"

#include <getopt.h>

#include <deque>

#include "base/error.h"
#include "base/process.h"
#include "base/version.h"

namespace davit {
namespace {

constexpr int kFirstFlagCode = 256;  // above every short flag

std::string help_text(const Command& command, const std::string& path, const std::vector<Flag>& flags) {
  auto text = concat(command.summary, "\n\nusage: ", path, " [flags]", command.subcommands.empty() ? "" : " COMMAND",
                     command.operands.empty() ? "" : " ", command.operands, "\n");
  std::vector<Strings> rows;
  for (const auto& subcommand : command.subcommands) rows.push_back({"", subcommand.name, subcommand.summary});
  if (!rows.empty()) text += "\ncommands:\n" + table(rows);
  rows.clear();
  for (const auto& flag : flags) rows.push_back({"", synopsis(flag), flag.help});
  return text + "\nflags:\n" + table(rows);
}

/// The tables that getopt takes.
struct Options {
  std::deque<std::string> names;
  std::vector<option> long_options;
  std::string short_options;
  std::map<int, const Flag*> by_code;

  Options(const std::vector<Flag>& flags, bool stop_at_operand) : short_options(stop_at_operand ? "+:" : "-:") {
    for (const auto& flag : flags) {
      const bool needs_value = !flag.value.empty() && !flag.value.starts_with('[');
      const int code = kFirstFlagCode + static_cast<int>(&flag - flags.data());
      by_code[code] = &flag;
      for (const auto& name : flag.all_names()) {
        if (name.size() > 1) {
          long_options.push_back(
              {names.emplace_back(name).c_str(), needs_value ? required_argument : optional_argument, nullptr, code});
        } else if (by_code.emplace(name[0], &flag).second) {
          short_options += name + (needs_value ? ":" : flag.value.empty() ? "" : "::");
        }
      }
    }
    long_options.push_back({});
  }
};

/// Adds the flags in `words` to `arguments` and returns the operands.
Strings parse_flags(const std::vector<Flag>& flags, Strings words, bool stop_at_operand, bool single_dash_names,
                    const std::string& path, Arguments& arguments) {
  const Options options(flags, stop_at_operand);
  words.insert(words.begin(), path);
  std::vector<char*> argv;
  argv.reserve(words.size());
  for (auto& word : words) argv.push_back(word.data());

  Strings operands;
  optind = 0;  // glibc's way to start afresh
  const auto next = single_dash_names ? ::getopt_long_only : ::getopt_long;
  for (;;) {
    const size_t position = std::max(optind, 1);
    const int code = next(static_cast<int>(argv.size()), argv.data(), options.short_options.c_str(),
                          options.long_options.data(), nullptr);
    if (code == -1) break;
    const auto word = cut(words[position], "=").first;
    if (code == ':') throw BadInput(concat(word, " needs a value"), concat("see: ", path, " --help"));
    if (code == '?') {
      Strings known;
      for (const auto& name : options.names) known.push_back("--" + name);
      const auto advice = suggest(word, known);
      throw BadInput(concat("unknown flag ", quote(word)), advice.empty() ? concat("see: ", path, " --help") : advice);
    }
    if (code == 1) {
      operands.emplace_back(optarg);
      continue;
    }
    std::string_view value = optarg ? optarg : "";
    if (code < kFirstFlagCode && value.starts_with('=')) value.remove_prefix(1);
    arguments.add(options.by_code.at(code)->all_names()[0], std::string(value));
  }
  operands.insert(operands.end(), words.begin() + optind, words.end());
  return operands;
}

int dispatch(const Command& command, const std::string& path, const Strings& words, const Command& program,
             Arguments& arguments) {
  auto flags = command.flags;
  flags.push_back({"help,h", "", "show this help"});
  const bool is_program = &command == &program;
  if (is_program) flags.push_back({program.version.empty() ? "version,V" : "version,V,v", "", "show the version"});
  auto operands = parse_flags(flags, words, !command.subcommands.empty(), program.single_dash_names, path, arguments);
  for (const auto& flag : flags) {
    for (const auto& variable : split(flag.variable, ",")) {
      auto value = environment(variable.c_str());
      if (!value.empty() && !arguments.has(flag.all_names()[0])) arguments.add(flag.all_names()[0], std::move(value));
    }
  }
  if (!command.subcommands.empty() && !operands.empty() && operands[0] == "help") {
    operands.erase(operands.begin());
    return dispatch(command, path, operands + Strings{"--help"}, program, arguments);
  }
  const bool is_bare = operands.empty() && !command.run && !arguments.has("version");
  if (arguments.has("help") || (is_bare && program.helps_when_bare)) {
    print(help_text(command, path, flags));
    return 0;
  }
  if (is_program && arguments.has("version")) {
    print(command.version.empty() ? concat(command.name, " version ", davit_version(), "\n") : command.version);
    return 0;
  }

  Strings names;
  for (const auto& subcommand : command.subcommands) {
    if (!operands.empty() && (subcommand.name == operands[0] || contains(subcommand.aliases, operands[0]))) {
      return dispatch(subcommand, concat(path, " ", subcommand.name), {operands.begin() + 1, operands.end()}, program,
                      arguments);
    }
    names.push_back(subcommand.name);
  }
  if (operands.empty() && !command.run) {
    throw BadInput(concat("a command is needed: ", join(names, ", ")), concat("see: ", path, " --help"));
  }
  if (!operands.empty() && command.operands.empty()) {
    const auto advice = suggest(operands[0], names);
    throw BadInput(concat(names.empty() ? "unexpected argument " : "unknown command ", quote(operands[0])),
                   advice.empty() ? concat("see: ", path, " --help") : advice);
  }
  arguments.operands = std::move(operands);
  return command.run(arguments);
}

}  // namespace

bool Arguments::is_on(const std::string& flag) const {
  const auto word = lower(value(flag, "false"));
  if (word.empty() || word == "true" || word == "t" || word == "1") return true;
  if (word == "false" || word == "f" || word == "0") return false;
  throw BadInput(concat("--", flag, " cannot be ", quote(word)), "give it no value, or true or false");
}

std::string Arguments::value(const std::string& flag, const std::string& fallback) const {
  return has(flag) ? values_.at(flag).back() : fallback;
}

Strings Arguments::values(const std::string& flag) const { return has(flag) ? values_.at(flag) : Strings(); }

int dispatch(const Command& program, const Strings& words) {
  Arguments arguments;
  return dispatch(program, program.name, words, program, arguments);
}

std::string synopsis(const Flag& flag) {
  auto names = flag.all_names();
  std::stable_partition(names.begin(), names.end(), [](const auto& name) { return name.size() == 1; });
  for (auto& name : names) name.insert(0, name.size() == 1 ? "-" : "--");
  if (flag.value.starts_with('[')) return concat(join(names, ", "), "[=", flag.value.substr(1));
  return concat(join(names, ", "), flag.value.empty() ? "" : " ", flag.value);
}

}  // namespace davit
