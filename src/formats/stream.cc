#include "formats/stream.h"

#include <unistd.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <cstring>
#include <future>

#include "base/error.h"
#include "formats/bytes.h"

namespace davit {
namespace {

/// Small enough to be still in the processor's cache when it is looked at.
constexpr size_t kPieceBytes = size_t{128} << 10;

BadInput cut_short() { return BadInput("it is cut short"); }

class Buffered : public Stream {
 public:
  explicit Buffered(std::function<size_t(char*, size_t)> fill) : fill_(std::move(fill)) {}

  std::string_view peek(size_t size) override {
    size = std::min(size, kMaxPeek);
    if (end_ - start_ < size && !ended_) {
      std::memmove(buffer_.get(), buffer_.get() + start_, end_ - start_);
      end_ -= std::exchange(start_, 0);
      while (end_ < size && !ended_) {
        const auto count = fill_(buffer_.get() + end_, kPieceBytes);
        end_ += count;
        ended_ = count == 0;
      }
    }
    return {buffer_.get() + start_, end_ - start_};
  }
  void drop(size_t size) override { start_ += size; }

 private:
  std::function<size_t(char*, size_t)> fill_;
  std::unique_ptr<char[]> buffer_ = std::make_unique_for_overwrite<char[]>(kMaxPeek + kPieceBytes);
  size_t start_ = 0;
  size_t end_ = 0;
  bool ended_ = false;
};

/// Both formats allow several frames in a row, and lazily pulled images have one for each file.
std::unique_ptr<Stream> from_gzip(Stream& packed) {
  const std::shared_ptr<z_stream> state(new z_stream{}, [](z_stream* done) {
    inflateEnd(done);
    delete done;
  });
  if (inflateInit2(state.get(), MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  return buffered([&packed, state, in_frame = false](char* to, size_t room) mutable {
    state->next_out = reinterpret_cast<Bytef*>(to);
    state->avail_out = room;
    while (state->avail_out == room) {
      const auto input = packed.peek(1);
      if (input.empty() && !in_frame) break;
      state->next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
      state->avail_in = input.size();
      const int status = inflate(state.get(), Z_NO_FLUSH);
      if (status == Z_BUF_ERROR) throw cut_short();
      if (status != Z_OK && status != Z_STREAM_END)
        throw BadInput(concat("gzip: ", state->msg ? state->msg : "bad data"));
      packed.drop(input.size() - state->avail_in);
      in_frame = status == Z_OK;
      if (!in_frame) inflateReset(state.get());
    }
    return room - state->avail_out;
  });
}

std::unique_ptr<Stream> from_zstd(Stream& packed) {
  const std::shared_ptr<ZSTD_DCtx> state(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!state) throw std::bad_alloc();
  return buffered([&packed, state, in_frame = false](char* to, size_t room) mutable {
    ZSTD_outBuffer output{to, room, 0};
    while (output.pos == 0) {
      const auto bytes = packed.peek(1);
      if (bytes.empty() && !in_frame) break;
      ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
      const auto status = ZSTD_decompressStream(state.get(), &output, &input);
      if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge) {
        throw BadInput("its zstd window passes the limit of 128 MiB", "pack it again, with at most --long=27");
      }
      if (ZSTD_isError(status)) throw BadInput(concat("zstd: ", ZSTD_getErrorName(status)));
      packed.drop(input.pos);
      in_frame = status != 0;
      if (bytes.empty() && in_frame && output.pos == 0) throw cut_short();
    }
    return output.pos;
  });
}

class RangeStream : public Stream {
 public:
  explicit RangeStream(const FileRange& range) : range_(range) {}

  std::string_view peek(size_t size) override {
    const auto left = range_.size - position_;
    if (shown_.size() < std::min<uint64_t>({size, left, kMaxPeek})) {
      buffer_.resize(std::min<uint64_t>(left, std::clamp(size, kPieceBytes, kMaxPeek)));
      range_.read(position_, buffer_);
      shown_ = buffer_;
    }
    return shown_;
  }

  void drop(size_t size) override { skip(size); }

  void skip(uint64_t size) override {
    if (size > range_.size - position_) throw cut_short();
    position_ += size;
    shown_.remove_prefix(std::min<uint64_t>(size, shown_.size()));
  }

 private:
  FileRange range_;
  uint64_t position_ = 0;
  std::string buffer_;
  std::string_view shown_;
};

class ReadAhead : public Stream {
 public:
  explicit ReadAhead(Stream& source) : source_(source) { start_next(); }

  std::string_view peek(size_t size) override {
    if (shown_.size() >= std::min(size, kMaxPeek) || !next_.valid()) return shown_;
    const auto count = next_.get();
    // What is left goes in the room before the new block.
    char* start = blocks_[turn_].get() + kMaxPeek - shown_.size();
    shown_.copy(start, shown_.size());
    shown_ = {start, shown_.size() + count};
    turn_ = 1 - turn_;
    if (count == kBlockBytes) start_next();
    return shown_;
  }

  void drop(size_t size) override { shown_.remove_prefix(size); }

 private:
  static constexpr size_t kBlockBytes = 2 * kMaxPeek;

  void start_next() {
    next_ = std::async(std::launch::async, [this, to = blocks_[turn_].get() + kMaxPeek] {
      size_t count = 0;
      while (count < kBlockBytes) {
        const auto copied = source_.peek(1).copy(to + count, kBlockBytes - count);
        if (copied == 0) break;
        source_.drop(copied);
        count += copied;
      }
      return count;
    });
  }

  Stream& source_;
  std::unique_ptr<char[]> blocks_[2] = {std::make_unique_for_overwrite<char[]>(kMaxPeek + kBlockBytes),
                                        std::make_unique_for_overwrite<char[]>(kMaxPeek + kBlockBytes)};
  int turn_ = 0;
  std::string_view shown_;
  std::future<size_t> next_;
};

}  // namespace

void Stream::skip(uint64_t size) {
  while (size > 0) {
    const auto count = std::min<uint64_t>(peek(1).size(), size);
    if (count == 0) throw cut_short();
    drop(count);
    size -= count;
  }
}

std::string Stream::take(size_t size) {
  std::string bytes;
  Tap(*this, [&](std::string_view piece) { bytes += piece; }).skip(size);
  return bytes;
}

void Stream::drain() {
  while (const auto size = peek(1).size()) drop(size);
}

std::unique_ptr<Stream> buffered(std::function<size_t(char*, size_t)> fill) {
  return std::make_unique<Buffered>(std::move(fill));
}

std::unique_ptr<Stream> file_stream(const Fd& file, std::function<void(size_t)> on_read) {
  return buffered([fd = file.get(), on_read = std::move(on_read)](char* to, size_t room) {
    const auto count = TEMP_FAILURE_RETRY(::read(fd, to, room));
    if (count < 0) throw BadInput(std::strerror(errno));
    if (on_read) on_read(count);
    return static_cast<size_t>(count);
  });
}

Compression compression_of(Stream& packed) {
  const auto start = packed.peek(6);
  const auto magic = load<uint32_t>(start).value_or(0);
  if (start.starts_with("\x1f\x8b")) return Compression::kGzip;
  if (magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
    return Compression::kZstd;
  if (start.starts_with("\3757zXZ") || start.starts_with("BZh9")) {
    throw BadInput("it is packed with xz or bzip2", "unpack it first; davit reads gzip and zstd");
  }
  return Compression::kNone;
}

std::unique_ptr<Stream> decompressed(Stream& packed) {
  const auto kind = compression_of(packed);
  if (kind == Compression::kNone) return nullptr;
  return kind == Compression::kGzip ? from_gzip(packed) : from_zstd(packed);
}

bool is_checked_zstd(Stream& packed) {
  constexpr uint8_t kHasChecksum = 4;
  const auto start = packed.peek(5);
  return load<uint32_t>(start) == ZSTD_MAGICNUMBER && (load<uint8_t>(start, 4).value_or(0) & kHasChecksum);
}

std::string_view Slice::peek(size_t size) {
  const auto wanted = std::min<uint64_t>({size, left(), kMaxPeek});
  const auto bytes = whole_.peek(wanted);
  if (bytes.size() < wanted) throw cut_short();
  return bytes.substr(0, left());
}

void Slice::drop(size_t size) {
  whole_.drop(size);
  position_ += size;
}

void Tap::drop(size_t size) {
  observe_(shown_.substr(0, size));
  shown_.remove_prefix(size);
  source_.drop(size);
}

void FileRange::read(uint64_t at, std::string& bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const auto count = TEMP_FAILURE_RETRY(
        ::pread(fd, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + at + done)));
    if (count <= 0) throw count == 0 ? cut_short() : BadInput(std::strerror(errno));
    done += count;
  }
}

std::string FileRange::operator()(uint64_t at, size_t count) const {
  std::string bytes(std::min<uint64_t>(count, size - std::min(at, size)), '\0');
  read(at, bytes);
  return bytes;
}

std::unique_ptr<Stream> range_stream(const FileRange& range) { return std::make_unique<RangeStream>(range); }

std::unique_ptr<Stream> read_ahead(Stream& source) { return std::make_unique<ReadAhead>(source); }

}  // namespace davit
