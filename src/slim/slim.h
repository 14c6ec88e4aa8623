#pragma once

#include "image/image.h"
#include "plan/slim_record.h"
#include "slim/pruner.h"

namespace davit {

struct SlimOptions {
  SlimTargets targets;
  ImageOptions image;
  std::string output;  ///< as Destination takes it; empty for a dry run
  std::string name;    ///< of the image in a file; made from the source's if empty
  std::optional<Compression> compression;
};

struct Slimmed {
  SlimRecord record;
  std::vector<Saving> savings;
  // The rest is empty unless an image was written.
  std::string name = {};
  std::string digest = {};
  uint64_t bytes_before = 0;  ///< of its layers; 0 for a folder
  uint64_t bytes_after = 0;
  size_t layers = 0;
  size_t changed_layers = 0;
  bool has_plain_layer = false;  ///< a changed one that is not compressed, and so no smaller
};

/// docs/slim.md says what it keeps. Damage is BadInput, and leaves no output.
Slimmed slim_image(const std::string& source, const SlimOptions& options);

Slimmed slim_in_place(const Path& folder, const SlimOptions& options, bool is_dry_run);

}  // namespace davit
