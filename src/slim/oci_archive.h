#pragma once

#include <set>

#include "base/json.h"
#include "formats/stream.h"

namespace davit {

/// Writes one image as an OCI archive, with the manifest.json that Docker's own store needs too. Nothing in it depends
/// on the time or the machine.
class OciArchive {
 public:
  /// `file` is empty, and can seek. `name` is for messages.
  OciArchive(const Fd& file, std::string name) : file_(file), name_(std::move(name)) {}

  /// Stores what `write` gives to the sink, and returns its descriptor.
  Json add_blob(const std::string& media_type, const std::function<void(const Sink&)>& write);

  /// Returns the manifest's digest.
  std::string finish(const Json& config, const Json& layers, const Json& annotations, const std::string& tag);

 private:
  Json add_document(const std::string& media_type, const Json& document);
  void add_file(const Path& path, const std::string& content);
  void write_at(uint64_t offset, std::string_view bytes);

  const Fd& file_;
  std::string name_;
  uint64_t end_ = 0;
  std::set<std::string> digests_;
};

std::string layer_media_type(Compression compression);

}  // namespace davit
