#include "engines/engine_report.h"

namespace davit {

void EngineReport::add(const Engine& engine, const std::function<EngineResult()>& action, bool mention_unchanged) {
  EngineResult result;
  Json failure;
  try {
    result = action();
  } catch (const Error& error) {
    fail(error);
    failure = one_line(error);
  }
  auto files = Json::array();
  std::string text;
  for (const auto& file : result.files) {
    if (file.before == file.after) continue;
    const auto* verb = !file.before ? "created" : file.after ? "changed" : "removed";
    files.push_back({{"path", file.path}, {"action", verb}, {"diff", unified_diff(file)}});
    text += dry_run_ ? unified_diff(file) : concat(engine.name, ": ", verb, " ", file.path, "\n");
  }
  if (files.empty() && failure.is_null() && result.notes.empty() && !mention_unchanged) return;
  if (files.empty() && failure.is_null()) text += engine.name + ": nothing to change\n";
  for (const auto& note : result.notes) text += concat(engine.name, ": ", printable(note), "\n");
  if (!as_json_) print(text);

  const bool restart = !files.empty() && !engine.restart.empty();
  if (restart) restarts_.push_back(engine.restart);
  engines_.push_back({{"name", engine.name},
                      {"files", files},
                      {"restart", restart ? Json(engine.restart) : Json()},
                      {"notes", result.notes},
                      {"error", failure}});
}

void EngineReport::note(const std::string& text) {
  notes_.push_back(text);
  if (!as_json_) print(printable(text) + "\n");
}

void EngineReport::fail(const Error& error) {
  status_ = std::max(status_, report("davit", error));
  failures_.push_back(one_line(error));
}

int EngineReport::finish() {
  if (as_json_) {
    print(pretty({{"dry_run", dry_run_}, {"engines", engines_}, {"notes", notes_}, {"failures", failures_}}));
  } else if (!restarts_.empty()) {
    print(concat(dry_run_ ? "nothing was written; the change would need:" : "to load the change, run:", "\n  ",
                 join(restarts_, "\n  "), "\n"));
  }
  return status_;
}

}  // namespace davit
