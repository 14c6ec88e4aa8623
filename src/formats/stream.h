#pragma once

// Bytes that can be read only once and in order. Readers look at them in place, so stacking streams copies nothing.

#include <functional>
#include <memory>

#include "base/file.h"

namespace davit {

using Sink = std::function<void(std::string_view)>;

class Stream {
 public:
  static constexpr size_t kMaxPeek = kMiB;

  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  /// What comes next: at least `size` bytes, unless the stream ends sooner. Valid until the next peek.
  virtual std::string_view peek(size_t size) = 0;
  /// Passes bytes that peek() has shown.
  virtual void drop(size_t size) = 0;

  /// These two are BadInput if the stream ends too soon.
  virtual void skip(uint64_t size);
  std::string take(size_t size);

  void drain();
};

/// A stream of what `fill` writes. It returns how much that was, and 0 at the end.
std::unique_ptr<Stream> buffered(std::function<size_t(char* to, size_t room)> fill);

/// `on_read` hears the size of each piece.
std::unique_ptr<Stream> file_stream(const Fd& file, std::function<void(size_t)> on_read = {});

/// A part of a file that somebody else keeps open.
struct FileRange {
  int fd = -1;
  uint64_t offset = 0;
  uint64_t size = 0;

  static FileRange whole(const Fd& file) { return {file.get(), 0, static_cast<uint64_t>(file.status().st_size)}; }
  /// Fills `bytes` from `at` on. A file that has shrunk is BadInput.
  void read(uint64_t at, std::string& bytes) const;
  /// Fewer than `count` bytes only at the range's end.
  std::string operator()(uint64_t at, size_t count) const;
};

/// Skipping reads nothing.
std::unique_ptr<Stream> range_stream(const FileRange& range);

/// Reads `source` on another thread, to its end or until the result is destroyed.
std::unique_ptr<Stream> read_ahead(Stream& source);

enum class Compression : uint8_t { kNone, kGzip, kZstd };
Compression compression_of(Stream& packed);

/// The content of a gzip or zstd stream; null if `packed` is neither. Damage is BadInput.
std::unique_ptr<Stream> decompressed(Stream& packed);

/// Whether the stream is zstd with a checksum, which that format leaves to the writer.
bool is_checked_zstd(Stream& packed);

/// The next `size` bytes of a stream, which must have them.
class Slice : public Stream {
 public:
  Slice(Stream& whole, uint64_t size) : whole_(whole), size_(size) {}

  std::string_view peek(size_t size) override;
  void drop(size_t size) override;

  uint64_t position() const { return position_; }
  uint64_t left() const { return size_ - position_; }

 private:
  Stream& whole_;
  uint64_t size_;
  uint64_t position_ = 0;
};

/// Shows `observe` every byte that is passed.
class Tap : public Stream {
 public:
  Tap(Stream& source, Sink observe) : source_(source), observe_(std::move(observe)) {}

  std::string_view peek(size_t size) override { return shown_ = source_.peek(size); }
  void drop(size_t size) override;

 private:
  Stream& source_;
  Sink observe_;
  std::string_view shown_;
};

}  // namespace davit
