#include "formats/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/error.h"

namespace davit {
namespace {

constexpr size_t kBlockBytes = 512;
constexpr size_t kMaxTarPathBytes = 4096;
constexpr size_t kMaxHeaderBytes = 4 * kMiB;

BadInput bad_header() { return BadInput("it is no tar archive, or has a damaged header"); }

/// libarchive keeps a name's bytes, and warns, where they are not ASCII.
bool is_success(int status, archive* handle) {
  return status == ARCHIVE_OK || (status == ARCHIVE_WARN && archive_errno(handle) == EILSEQ);
}

TarEntry entry_of(archive_entry* header) {
  using enum TarEntry::Kind;
  const auto text = [](const char* given) { return std::string(given ? given : ""); };
  const auto name = text(archive_entry_pathname(header));
  const auto type = archive_entry_filetype(header);
  const char* earlier = archive_entry_hardlink(header);
  const auto kind = earlier            ? kHardLink
                    : type == AE_IFREG ? kFile
                    : type == AE_IFDIR ? kFolder
                    : type == AE_IFLNK ? kSymlink
                                       : kOther;
  TarEntry entry{kind, normalized(name), text(earlier ? earlier : archive_entry_symlink(header))};
  if (std::max(name.size(), entry.link.size()) > kMaxTarPathBytes) {
    throw BadInput(concat("the path ", quote(name), " passes the limit of ", kMaxTarPathBytes, " bytes"));
  }
  entry.is_sparse = archive_entry_sparse_count(header) > 0;
  if (kind == kFile && !entry.is_sparse) entry.size = archive_entry_size(header);
  return entry;
}

/// Gives libarchive one block at a time, so that after a header the stream stands at the entry's content.
class TarReader {
 public:
  explicit TarReader(Stream& stream) : stream_(stream) {
    if (!handle_) throw std::bad_alloc();
    archive_read_support_format_tar(handle_.get());
  }

  bool run(const std::function<void(const TarEntry&, Slice&)>& visit) {
    if (stream_.peek(1).empty()) return false;
    const auto read = [](archive*, void* self, const void** block) -> la_ssize_t {
      *block = static_cast<TarReader*>(self)->block_;
      return guarded(self, [](TarReader& reader) { return reader.read_block(); });
    };
    const auto skip = [](archive*, void* self, la_int64_t size) -> la_int64_t {
      // libarchive takes a failure here for a count, and would never end. After 0 it reads, and that fails.
      return std::max<int64_t>(0, guarded(self, [size](TarReader& reader) { return reader.skip(size); }));
    };
    check(archive_read_open2(handle_.get(), this, nullptr, read, skip, nullptr));
    for (archive_entry* header = nullptr;; header_bytes_ = 0) {
      const int status = archive_read_next_header(handle_.get(), &header);
      if (status == ARCHIVE_EOF && !failure_) return is_blank_ && header_bytes_ > 0;
      check(status);
      auto entry = entry_of(header);
      entry.offset = position_;
      if (entry.size > 0 && archive_filter_bytes(handle_.get(), 0) != static_cast<int64_t>(position_))
        throw bad_header();
      Slice content(stream_, entry.size);
      visit(entry, content);
      stream_.skip(content.left());
      passed_ = entry.size;
      check(archive_read_data_skip(handle_.get()));
      if (passed_ > 0) throw bad_header();
    }
  }

 private:
  /// An exception may not pass through C.
  template <typename Action>
  static int64_t guarded(void* self, const Action& action) {
    auto& reader = *static_cast<TarReader*>(self);
    try {
      return reader.failure_ ? ARCHIVE_FATAL : action(reader);
    } catch (...) {
      reader.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  void check(int status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (!is_success(status, handle_.get())) throw bad_header();
  }

  int64_t read_block() {
    const auto bytes = stream_.peek(kBlockBytes).substr(0, kBlockBytes);
    if (bytes.empty()) return 0;
    if (bytes.size() < kBlockBytes) throw BadInput("it is cut short, or is no tar archive");
    header_bytes_ += kBlockBytes;
    if (header_bytes_ > kMaxHeaderBytes) throw BadInput("a tar header passes the limit of 4 MiB");
    is_blank_ = bytes.find_first_not_of('\0') == bytes.npos;
    bytes.copy(block_, kBlockBytes);
    stream_.drop(kBlockBytes);
    position_ += kBlockBytes;
    return kBlockBytes;
  }

  int64_t skip(uint64_t size) {
    if (size < passed_) throw bad_header();
    const auto rest = size - std::exchange(passed_, 0);
    // Some writers leave out the last file's padding.
    if (rest >= kBlockBytes || !stream_.peek(1).empty()) stream_.skip(rest);
    position_ += size;
    return static_cast<int64_t>(size);
  }

  Stream& stream_;
  char block_[kBlockBytes] = {};
  bool is_blank_ = false;
  size_t header_bytes_ = 0;
  uint64_t position_ = 0;  ///< as libarchive counts
  uint64_t passed_ = 0;    ///< content that the stream has passed, and libarchive has yet to skip
  std::exception_ptr failure_;
  const std::unique_ptr<archive, decltype(&archive_read_free)> handle_{archive_read_new(), archive_read_free};
};

}  // namespace

bool read_tar(Stream& archive, const std::function<void(const TarEntry&, Slice&)>& visit) {
  return TarReader(archive).run(visit);
}

std::string tar_header(const TarHeader& header, TarFormat format) {
  const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(), archive_entry_free);
  std::string bytes;
  const std::unique_ptr<archive, decltype(&archive_write_free)> writer(archive_write_new(), archive_write_free);
  if (!entry || !writer) throw std::bad_alloc();
  const auto& status = header.status;
  archive_entry_copy_pathname(entry.get(), header.name.c_str());
  archive_entry_set_mode(entry.get(), status.st_mode);
  archive_entry_set_uid(entry.get(), status.st_uid);
  archive_entry_set_gid(entry.get(), status.st_gid);
  archive_entry_set_mtime(entry.get(), status.st_mtime, 0);
  archive_entry_set_rdev(entry.get(), status.st_rdev);
  archive_entry_set_size(entry.get(), S_ISREG(status.st_mode) && header.link.empty() ? status.st_size : 0);
  if (!header.link.empty())
    (S_ISLNK(status.st_mode) ? archive_entry_copy_symlink : archive_entry_copy_hardlink)(entry.get(),
                                                                                         header.link.c_str());
  for (const auto& [name, value] : header.attributes)
    archive_entry_xattr_add_entry(entry.get(), name.c_str(), value.data(), value.size());

  if (format == TarFormat::kGnu) {
    archive_write_set_format_gnutar(writer.get());
  } else {
    archive_write_set_format_pax_restricted(writer.get());
    archive_write_set_options(writer.get(), "hdrcharset=BINARY,xattrheader=SCHILY");
  }
  archive_write_set_bytes_per_block(writer.get(), 0);
  // The sink is closed after the header, or libarchive would go on to fill in the content.
  std::string* sink = &bytes;
  const auto append = [](archive*, void* to, const void* piece, size_t size) -> la_ssize_t {
    auto* text = *static_cast<std::string**>(to);
    if (text) text->append(static_cast<const char*>(piece), size);
    return text ? static_cast<la_ssize_t>(size) : -1;
  };
  archive_write_open(writer.get(), static_cast<void*>(&sink), nullptr, append, nullptr);
  const bool is_written = is_success(archive_write_header(writer.get(), entry.get()), writer.get());
  sink = nullptr;
  archive_write_close(writer.get());
  if (!is_written) throw BadInput(concat("tar cannot hold ", quote(header.name)), "take that file out");
  return bytes;
}

}  // namespace davit
