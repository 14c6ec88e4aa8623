#include "lint/lint.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"
#include "lint/formats.h"

namespace davit {
namespace {

bool has_yaml_name(const std::string& name) { return lower(name).ends_with(".yaml") || lower(name).ends_with(".yml"); }

bool has_dockerfile_name(const Path& path) {
  const auto parts = split(lower(name_of(path)), ".-_");
  return (contains(parts, "dockerfile") || contains(parts, "containerfile")) && !has_yaml_name(path) &&
         !contains(Strings{"dockerignore", "md", "json", "py", "go", "cc", "sh"}, parts.back());
}

bool starts_as_dockerfile(std::string_view text) {
  while (trim(text).starts_with('#')) text = trim(text).substr(std::min(trim(text).find('\n'), trim(text).size()));
  const auto words = split(lower(trim(text).substr(0, 20)), " \t");
  return words.size() > 1 && (words[0] == "from" || words[0] == "arg");
}

std::string read_input(const Path& path) {
  const auto file = path == "-" ? Fd(::dup(STDIN_FILENO)) : Fd::open(path, O_RDONLY);
  if (!file) throw BadInput(concat("cannot read ", path, ": ", std::strerror(errno)), "check the path");
  return file.read_all(Linter::kMaxFileBytes, path);
}

Finding unreadable_file(const Path& path, const Error& error) {
  const auto [place, cause] = cut(cut(error.what(), path + ":").second, ": ");
  const auto line = parse_number(cut(place, ":").first);
  return {"not-linted", Severity::kError, line ? cause : error.what(), error.remedy(), {}, path, line.value_or(0)};
}

}  // namespace

bool Linter::add_text(const std::string& name, std::string_view text) {
  std::string content(without_bom(text, name));
  // Line numbers must agree between the YAML reader and the comments that silence.
  if (!has_substring(content, "\n")) std::ranges::replace(content, '\r', '\n');
  if (has_substring(content, std::string_view("\0", 1)))
    throw BadInput(name + " is not text in UTF-8", "save it as UTF-8");
  FileFindings out(name, content, ignored);
  bool is_known = has_dockerfile_name(name) || starts_as_dockerfile(content);
  if (is_known) lint_dockerfile(content, out);
  for (const auto& document : is_known ? std::vector<Item>() : read_documents(content, name)) {
    const auto is_object = [](const Item& item) { return item["kind"] || item["apiVersion"]; };
    if (is_object(document) || (document.kind == Item::Kind::kList && std::ranges::any_of(document, is_object))) {
      lint_manifest(document, fleet, out);
    } else if (document["services"].kind == Item::Kind::kMap) {
      lint_compose(document, fleet, out);
    } else {
      continue;
    }
    is_known = true;
  }
  std::ranges::stable_sort(out.findings, {}, &Finding::line);
  std::ranges::move(out.findings, std::back_inserter(findings));
  files += is_known;
  silenced += out.silenced;
  return is_known;
}

void Linter::add_folder(const Path& folder) {
  for (const auto& name : list_folder(folder)) {
    const auto path = under(folder, name);
    const auto status = status_of(path);
    if (name.starts_with('.') || name == "node_modules" || !status) continue;
    if (S_ISDIR(status->st_mode) && !read_link(path)) add_folder(path);
    if (!S_ISREG(status->st_mode) || !(has_yaml_name(name) || has_dockerfile_name(name))) continue;
    std::string text;
    try {
      text = read_input(path);
      add_text(path, text);
    } catch (const Error& error) {
      if (!has_substring(text, "{{")) {
        ++unreadable;
        findings.push_back(unreadable_file(path, error));
        continue;
      }
      if (!contains(ignored, "not-linted"))
        findings.push_back({"not-linted",
                            Severity::kNote,
                            "this looks like a template, and was not linted",
                            error.remedy(),
                            {error.what()},
                            path});
    }
  }
}

void Linter::add_path(const Path& path) {
  const auto name = path == "-" ? "stdin" : path;
  const int before = files + unreadable;
  path != "-" && is_folder(path) ? add_folder(path) : void(add_text(name, read_input(path)));
  if (files + unreadable == before) {
    throw BadInput(
        name + " holds no Kubernetes manifest, Compose file or Dockerfile",
        "a manifest has apiVersion and kind, a Compose file has services, and a Dockerfile starts with FROM");
  }
}

}  // namespace davit
