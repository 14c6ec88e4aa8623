#pragma once

#include "base/process.h"

namespace davit {

/// The engine that a prefix such as `docker:` names, or none, and the rest.
std::pair<std::string, std::string> engine_and_name(const std::string& reference);

/// The call of skopeo that copies a registry's image.
Strings pull_command(const std::string& source, const std::string& architecture, const std::string& destination);

/// Runs an engine's client or skopeo, with no deadline. Returns its complaint; empty if it did not fail.
std::string run_client(Strings argv, const Fd& input);

/// An engine's client, or skopeo, writing an image's archive into a pipe.
class ImageExporter {
 public:
  /// For a reference with an engine's or a registry's prefix, or one that a local engine has. Any other is BadInput.
  ImageExporter(const std::string& source, const std::string& architecture);

  const Fd& archive() const { return archive_; }

  /// Waits for the end. If it failed, its own words are thrown as BadInput.
  void finish();

 private:
  /// Whether the command has begun to write.
  bool start(Strings argv);
  /// What it complained of; empty if it did not fail.
  std::string wait();

  std::string program_;
  Fd archive_;
  Fd complaints_;
  std::optional<Subprocess> process_;
};

}  // namespace davit
