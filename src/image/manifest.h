#pragma once

// The JSON that ties an image's blobs together, in OCI's form and in that of `docker save`.

#include "base/json.h"
#include "image/image.h"

namespace davit {

struct Manifest {
  Strings tags;
  Json config;
  Strings layers;                    ///< their paths in the archive or layout, lowest first
  std::map<Path, Json> descriptors;  ///< of layers, where the manifest has them
  std::string digest;                ///< of the manifest; for `docker save`, of the config, which is the image's id
  Json annotations;
};

/// `document` gives the small file at a path in the archive or layout, if there is one.
Manifest read_manifest(const std::function<std::optional<std::string>(const Path&)>& document,
                       const ImageOptions& options);

/// The digest that a blob's path promises; empty if it promises none.
std::string digest_in_path(const Path& path);

/// Sets what the config says of the image and of its layers.
void apply_image_config(const Json& config, Image& image);

}  // namespace davit
