#pragma once

#include <functional>

#include "base/error.h"
#include "engines/setup.h"

namespace davit {

/// What `setup` and `uninstall` did to each engine, as text or as JSON.
class EngineReport {
 public:
  EngineReport(bool as_json, bool dry_run) : as_json_(as_json), dry_run_(dry_run) {}

  bool is_dry_run() const { return dry_run_; }

  /// Runs `action`. One engine's failure does not stop the next.
  void add(const Engine& engine, const std::function<EngineResult()>& action, bool mention_unchanged);
  void note(const std::string& text);
  void fail(const Error& error);

  /// Returns the exit status.
  int finish();

 private:
  bool as_json_;
  bool dry_run_;
  int status_ = 0;
  Json engines_ = Json::array();
  Strings notes_;
  Strings failures_;
  Strings restarts_;
};

}  // namespace davit
