#pragma once

#include "diagnose/finding.h"
#include "image/contents.h"
#include "image/kernels.h"
#include "image/target.h"

namespace davit {

/// Whether an image runs on one kind of node.
struct ImageVerdict {
  Target target;
  /// The user-space driver that will load, which is the image's own under forward compatibility.
  std::string driver;
  std::string cuda;
  std::string compatibility;  ///< backward, minor-version, forward or none; empty if there is nothing to compare
  std::map<Path, Fit> libraries;
  Findings findings;

  bool runs() const { return exit_status(findings) == 0; }
};

ImageVerdict judge(const Contents& contents, const Target& target);

/// What is wrong with the image on any node.
Findings check_image(const Contents& contents);

/// The libraries with kernels that the application may load.
std::vector<const Contents::Library*> libraries_with_kernels(const Contents& contents);

/// The same for builds of one library that a package chooses among, as libbitsandbytes_cuda118.so and its siblings.
Path family_of_builds(const Path& path);

}  // namespace davit
