#pragma once

#include "base/file.h"

namespace davit {

/// Where a slimmed image goes: a file, `docker:NAME`, `podman:NAME`, `containerd:NAME` or `docker://NAME`.
class Destination {
 public:
  /// BadInput if writing there cannot work, or would change `source`.
  Destination(std::string output, const std::string& source);

  /// The image's name, unless the destination is a file.
  const std::string& name() const { return name_; }
  /// Where temporary files have room.
  Path scratch() const { return loader_.empty() ? parent_of(absolute(output_)) : default_scratch(); }
  static Path default_scratch();

  /// Has `write` make an OCI archive, and puts it in place only once it is whole.
  void deliver(const std::function<void(const Fd& archive, const std::string& name)>& write) const;

 private:
  std::string output_;
  std::string name_;
  Strings loader_;  ///< the start of its command; empty for a file
};

/// Whether engines take it as a name with a tag.
bool is_image_name(const std::string& name);

}  // namespace davit
