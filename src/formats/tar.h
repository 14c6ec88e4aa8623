#pragma once

// Tar archives. libarchive reads and writes the headers; content goes by without passing through it.

#include <map>

#include "formats/stream.h"

namespace davit {

struct TarEntry {
  enum class Kind : uint8_t { kFile, kFolder, kSymlink, kHardLink, kOther };
  Kind kind = Kind::kFile;
  Path path;  ///< normalized, so it cannot lead above the archive's top
  Path link;
  uint64_t size = 0;
  bool is_sparse = false;  ///< then its content is not shown, and its size is 0
  uint64_t offset = 0;     ///< of its content in the archive
};

/// Shows `visit` each entry of a ustar, pax or GNU archive with its content, of which it may read any amount. Damage is
/// BadInput. Returns whether the archive has its end mark, which some writers leave out.
bool read_tar(Stream& archive, const std::function<void(const TarEntry&, Slice& content)>& visit);

struct TarHeader {
  Path name;
  struct stat status = {};
  Path link = {};  ///< a symbolic link's target; for a regular file, an earlier name of it
  std::map<std::string, std::string> attributes = {};
};

/// GNU's format has one block for a short name, whatever the size. Only pax carries attributes.
enum class TarFormat { kGnu, kPax };
std::string tar_header(const TarHeader& header, TarFormat format);

/// What follows `size` bytes of content.
inline std::string tar_padding(uint64_t size) { return std::string(-size % 512, '\0'); }
inline std::string tar_end_mark() { return std::string(1024, '\0'); }

}  // namespace davit
