#include "base/manual.h"

#include "base/error.h"
#include "base/version.h"

namespace davit {
namespace {

/// A command, and the words that lead to it from the program's name.
struct Entry {
  std::string path;
  const Command* command;
};

std::vector<Entry> entries_of(const Command& program) {
  std::vector<Entry> entries = {{program.name, &program}};
  for (const auto& subcommand : program.subcommands) {
    for (const auto& [path, command] : entries_of(subcommand))
      entries.push_back({concat(program.name, " ", path), command});
  }
  return entries;
}

std::string roff(std::string_view text) {
  std::string escaped = text.starts_with('.') || text.starts_with('\'') ? "\\&" : "";
  for (const char c : text) escaped += c == '-' ? "\\-" : c == '\\' ? "\\e" : std::string(1, c);
  return escaped;
}

/// bash, zsh and fish all read this form.
std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' || c == '\\' ? concat("'\\", c, "'") : std::string(1, c);
  return word + "'";
}

/// Each word that may follow the command, with what it does.
std::vector<std::pair<std::string, std::string>> choices(const Command& command, bool flags) {
  std::vector<std::pair<std::string, std::string>> words;
  if (!flags) {
    for (const auto& subcommand : command.subcommands) words.emplace_back(subcommand.name, subcommand.summary);
    return words;
  }
  for (const auto& flag : command.flags) {
    for (const auto& name : flag.all_names()) words.emplace_back((name.size() == 1 ? "-" : "--") + name, flag.help);
  }
  words.emplace_back("--help", "show help");
  return words;
}

/// The paths of the commands below the program, each quoted.
std::string paths(const std::vector<Entry>& entries, std::string_view separator) {
  Strings words;
  for (const auto& entry : entries) words.push_back(shell_word(entry.path));
  return join(words, separator);
}

/// The part that bash and zsh share: finds the command among `words`, and fills the arrays `verbs` and `flags`.
std::string find_choices(const Command& program, std::string_view words, bool described) {
  const auto entries = entries_of(program);
  auto text = concat("  local word found=", program.name, "\n  local -a verbs flags\n  for word in ", words,
                     "; do\n    case \"$found $word\" in\n      ", paths(entries, "|"),
                     ") found=\"$found $word\" ;;\n    esac\n  done\n  case $found in\n");
  for (const auto& [path, command] : entries) {
    text += concat("    ", shell_word(path), ")");
    for (const bool flags : {false, true}) {
      Strings items;
      for (const auto& [word, help] : choices(*command, flags)) {
        items.push_back(shell_word(described ? concat(word, ":", help) : word));
      }
      text += concat(flags ? " flags=(" : " verbs=(", join(items, " "), ")");
    }
    text += " ;;\n";
  }
  return text + "  esac\n";
}

std::string bash_script(const Command& program) {
  return concat("_", program.name, "() {\n", find_choices(program, "\"${COMP_WORDS[@]:1:COMP_CWORD-1}\"", false),
                "  word=${COMP_WORDS[COMP_CWORD]}\n  [[ $word != -* ]] || verbs=(\"${flags[@]}\")\n",
                "  mapfile -t COMPREPLY < <(compgen -W \"${verbs[*]}\" -- \"$word\")\n}\n", "complete -o default -F _",
                program.name, " ", program.name, "\n");
}

std::string zsh_script(const Command& program) {
  return concat("#compdef ", program.name, "\n", find_choices(program, "\"${(@)words[2,CURRENT-1]}\"", true),
                "  if [[ $PREFIX == -* ]]; then\n    _describe flag flags\n  elif (($#verbs)); then\n",
                "    _describe command verbs\n  else\n    _files\n  fi\n");
}

std::string fish_script(const Command& program) {
  const auto entries = entries_of(program);
  const auto test = concat("__", program.name, "_is_at");
  auto text = concat("function ", test, "\n  set -l found ", program.name, "\n  for word in (commandline -opc)\n",
                     "    contains -- \"$found $word\" ", paths(entries, " "), "; and set found \"$found $word\"\n",
                     "  end\n  test \"$found\" = \"$argv\"\nend\n");
  for (const auto& [path, command] : entries) {
    const auto start = concat("complete -c ", program.name, " -n ", shell_word(concat(test, " ", path)));
    for (const auto& [word, help] : choices(*command, false)) {
      text += concat(start, " -f -a ", word, " -d ", shell_word(help), "\n");
    }
    for (const auto& flag : command->flags) {
      text += start;
      for (const auto& name : flag.all_names()) text += (name.size() == 1 ? " -s " : " -l ") + name;
      text += concat(flag.value.empty() || flag.value[0] == '[' ? "" : " -r", " -d ", shell_word(flag.help), "\n");
    }
  }
  return text;
}

}  // namespace

std::string manual_page(const Command& program) {
  auto text = concat(".TH ", roff(program.name), " 1 \"\" \"davit ", davit_version(), "\"\n.nh\n.ad l\n.SH NAME\n",
                     roff(program.name), " \\- ", roff(program.summary), "\n.SH SYNOPSIS\n.B ", roff(program.name),
                     "\n[flags] COMMAND\n.SH DESCRIPTION\nEvery command takes \\fB\\-\\-help\\fR.\n");
  for (const auto& [path, command] : entries_of(program)) {
    if (command != &program) {
      if (!command->run) continue;
      text += concat(".SS ", roff(path), " ", roff(command->operands), "\n", roff(command->summary), "\n");
    }
    for (const auto& flag : command->flags) {
      text += concat(".TP\n\\fB", roff(synopsis(flag)), "\\fR\n", roff(flag.help),
                     flag.variable.empty() ? "" : concat(" (or $", join(split(flag.variable, ","), ", $"), ")"), "\n");
    }
  }
  return text + ".SH FILES\n.TP\n/etc/davit/config.toml\nsettings; optional\n.TP\n/var/lib/davit\nstate\n" +
         ".SH SEE ALSO\n.BR davit\\-runtime (1)\n";
}

std::string completion_script(const Command& program, std::string_view shell) {
  if (shell == "bash") return bash_script(program);
  if (shell == "zsh") return zsh_script(program);
  if (shell == "fish") return fish_script(program);
  throw BadInput(concat("there are no completions for ", quote(shell)), "choose bash, zsh or fish");
}

}  // namespace davit
