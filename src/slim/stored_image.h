#pragma once

#include <deque>

#include "base/root.h"
#include "image/manifest.h"

namespace davit {

/// An image whose layers can be read in any order, and more than once.
struct StoredImage {
  struct Layer {
    FileRange blob;
    std::string digest = {};   ///< of the blob, if its name promises one
    std::string diff_id = {};  ///< of its unpacked bytes; empty for a bare root filesystem
    Json annotations = {};
  };

  Manifest manifest;
  std::vector<Layer> layers;
  std::optional<Root> folder;                          ///< in place of layers
  Compression outer_compression = Compression::kNone;  ///< of a bare root filesystem's archive
  std::deque<Fd> files;
};

/// What comes from a pipe, an engine or a registry, or is compressed as a whole, is first copied into `scratch`.
StoredImage open_image(const std::string& source, const ImageOptions& options, const Path& scratch);

}  // namespace davit
