#pragma once

// What the name of an image stands for. docs/images.md lists the forms.

#include "base/error.h"
#include "base/root.h"
#include "image/image.h"

namespace davit {

struct ImageSource {
  /// All but a folder, an archive or standard input is an engine's or a registry's.
  static ImageSource open(std::string source);

  Path folder;
  Fd archive;
};

/// Whether the folder holds an image's blobs, and not its files.
bool is_layout(const Root& folder);

/// Whether only a root filesystem's archive has such a member.
bool is_root_member(const Path& path);

/// Throws BadInput once an image has unpacked out of all proportion.
void check_unpacked(uint64_t unpacked, uint64_t stored, const ImageOptions& options);

constexpr size_t kMaxDocumentBytes = 4 * kMiB;
constexpr size_t kMaxArchiveMembers = 10'000;

/// The same failure, as that of the image `source`.
BadInput unreadable_image(const std::string& source, const Error& error);

}  // namespace davit
