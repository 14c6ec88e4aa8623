#include "engines/draft.h"

#include <fnmatch.h>
#include <glob.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "base/root.h"

namespace davit {
namespace {

/// Whoever configures a rootless engine cannot write davit's state, and the record must outlive a reboot.
Path record_folder(const Settings& settings) {
  const auto home = environment("HOME");
  if (::geteuid() == 0 || ::access(settings.state_dir.c_str(), W_OK) == 0 || !home.starts_with('/')) {
    return under(settings.state_dir, "setup");
  }
  const auto state = environment("XDG_STATE_HOME");
  return under(state.starts_with('/') ? state : under(home, ".local/state"), "davit/setup");
}

}  // namespace

Draft::Draft(const Settings& settings, const std::string& engine, Document::Syntax syntax, bool dry_run)
    : host_root_(settings.host_root), syntax_(syntax), record_path_(under(record_folder(settings), engine + ".json")) {
  if (!dry_run) {
    const auto folder = parent_of(record_path_);
    make_folders(folder);
    // The record holds copies of the configs, and those may hold a registry's password.
    if (::chmod(folder.c_str(), 0700) != 0) throw os_error("protect", folder);
    lock_ = lock_file(under(folder, ".lock"), std::chrono::minutes(1));
    if (!lock_) throw os_error("lock", folder);
  }
  record_ = read_undo_record(record_path_);
}

/// An absolute link on a host that is mounted into a pod still leads to the host's file.
Path Draft::located(const Path& path) const {
  if (host_root_ == "/" || path == "/") return under(host_root_, path);
  const auto resolved = Root(host_root_).resolve(path);
  return resolved ? under(host_root_, *resolved) : under(located(parent_of(path)), name_of(path));
}

FileChange& Draft::file(const Path& path) {
  if (!files_.contains(path)) {
    const auto text = read_file(located(path));
    files_[path] = {path, text, text};
  }
  return files_.at(path);
}

Document Draft::parse(const Path& path, std::string_view text) const {
  for (const auto& [known, document] : parsed_) {
    if (known == path && document.text() == text) return document;
  }
  if (parsed_.size() == 8) parsed_.pop_front();
  return parsed_
      .emplace_back(path, Document(text, path.ends_with(".tmpl") ? Document::Syntax::kTemplate : syntax_, path))
      .second;
}

std::optional<std::string> Draft::text_without_changes(const Path& path) {
  auto now = text(path);
  const auto found = record_.find(path);
  if (!now || found == record_.end()) return now;
  if (*now == found->second.written) return found->second.original;
  auto document = parse(path, *now);
  found->second.take_back(document);
  return document.text();
}

Json Draft::read(const Path& path) { return parse(path, text(path).value_or("")).value(); }

Json Draft::read_without_changes(const Path& path) {
  return parse(path, text_without_changes(path).value_or("")).value();
}

Strings Draft::matching(const Path& pattern) {
  std::set<Path> paths;
  glob_t found{};
  const auto folder = parent_of(pattern);
  const auto base = has_substring(folder, "*") ? "/" : folder;
  const auto on_disk = located(base);
  if (::glob(under(on_disk, pattern.substr(base.size())).c_str(), 0, nullptr, &found) == 0) {
    for (size_t i = 0; i < found.gl_pathc; ++i) {
      const Path path = found.gl_pathv[i];
      if (!is_folder(path)) paths.insert(normalized(under(base, path.substr(on_disk.size()))));
    }
  }
  ::globfree(&found);
  for (const auto& [path, change] : files_) {
    if (change.after && ::fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME) == 0) paths.insert(path);
  }
  return {paths.begin(), paths.end()};
}

Strings Draft::recorded_files() const {
  Strings paths;
  for (const auto& [path, record] : record_) paths.push_back(path);
  return paths;
}

void Draft::set(const Path& path, const Keys& keys, const Json& value, std::string_view seed) {
  add_once(touched_, path);
  auto& now = file(path).after;
  auto document = parse(path, now.value_or(std::string(seed)));
  document.set(keys, value);
  if (document.text() == now) return;

  const auto original = text_without_changes(path);
  const auto users = parse(path, original.value_or("")).value();
  auto& record = record_[path];
  if (!now) {
    record = {};
    for (auto folder = parent_of(path); folder != "/" && !exists(located(folder)); folder = parent_of(folder)) {
      record.folders.push_back(folder);
    }
  }
  auto found = std::ranges::find(record.changes, keys, &FileRecord::Change::keys);
  auto& change = found == record.changes.end() ? record.changes.emplace_back() : *found;
  change.keys = keys;
  change.before = value_at(users, keys);
  change.after.merge_patch(value);
  auto table = keys;
  while (value_at(users, table).is_null()) table.pop_back();
  change.own_depth = table.size();
  record.original = original;
  record.written = document.text();
  now = record.written;
}

void Draft::erase(const Path& path, const Keys& keys) {
  add_once(touched_, path);
  auto document = parse(path, text(path).value_or(""));
  document.erase(keys);
  file(path).after = document.text();
}

void Draft::undo(const Path& path) {
  add_once(touched_, path);
  add_once(undone_, path);
  file(path).after = text_without_changes(path);
}

std::vector<FileChange> Draft::touched() const {
  std::vector<FileChange> changes;
  changes.reserve(touched_.size());
  for (const auto& path : touched_) changes.push_back(files_.at(path));
  return changes;
}

void Draft::commit() {
  // The record comes first and goes last, so that whatever a crash leaves can be undone.
  if (undone_.empty()) write_undo_record(record_path_, record_);
  for (const auto& change : touched()) {
    if (change.after == change.before) continue;
    change.after ? write_file(located(change.path), *change.after) : remove_all(located(change.path));
  }
  if (undone_.empty()) return;
  Strings folders;
  for (const auto& path : undone_) folders = folders + std::exchange(record_[path], {}).folders;
  std::ranges::sort(folders, std::greater());
  for (const auto& folder : folders) ::rmdir(located(folder).c_str());  // fails, as it should, unless empty
  for (const auto& path : undone_) record_.erase(path);
  write_undo_record(record_path_, record_);
}

}  // namespace davit
