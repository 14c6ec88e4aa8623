#include "formats/packer.h"

#include <sched.h>
#include <zlib.h>
#include <zstd.h>

#include "base/error.h"

namespace davit {
namespace {

/// Every block in work has its input and its output in memory.
constexpr size_t kMaxBytesInWork = 80 * kMiB;

size_t usable_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

size_t to_gzip(std::string_view input, char* output, size_t room) {
  z_stream state{};
  if (deflateInit2(&state, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  state.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
  state.avail_in = input.size();
  state.next_out = reinterpret_cast<Bytef*>(output);
  state.avail_out = room;
  const int status = deflate(&state, Z_FINISH);
  deflateEnd(&state);
  if (status != Z_STREAM_END) throw Error("gzip cannot pack a block");
  return room - state.avail_out;
}

size_t to_zstd(std::string_view input, char* output, size_t room) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> state(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!state) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(state.get(), ZSTD_c_checksumFlag, 1);
  const auto size = ZSTD_compress2(state.get(), output, room, input.data(), input.size());
  if (ZSTD_isError(size)) throw Error(concat("zstd cannot pack a block: ", ZSTD_getErrorName(size)));
  return size;
}

}  // namespace

struct Packer::Block {
  std::string input;
  std::unique_ptr<char[]> output;
  std::future<std::string_view> packed;
};

// gzip looks back only 32 KiB, so small blocks cost it nothing.
Packer::Packer(Compression compression, Sink sink)
    : compression_(compression),
      sink_(std::move(sink)),
      block_bytes_(compression == Compression::kZstd ? 8 * kMiB : kMiB),
      ring_(std::min(usable_cores() + 2, kMaxBytesInWork / block_bytes_)) {}

Packer::~Packer() = default;

void Packer::add(std::string_view bytes) {
  while (!bytes.empty()) {
    auto& input = ring_[next_].input;
    input.reserve(block_bytes_);
    const auto piece = bytes.substr(0, block_bytes_ - input.size());
    input += piece;
    bytes.remove_prefix(piece.size());
    if (input.size() == block_bytes_) start_block();
  }
}

void Packer::start_block() {
  auto& block = ring_[next_];
  const size_t room = block_bytes_ + block_bytes_ / 64;
  if (!block.output) block.output = std::make_unique_for_overwrite<char[]>(room);
  std::promise<void> summed;
  const auto earlier = std::exchange(summed_, summed.get_future().share());
  block.packed = std::async(std::launch::async, [this, &block, room, earlier, summed = std::move(summed)]() mutable {
    if (earlier.valid()) earlier.wait();
    sum_.add(block.input);
    summed.set_value();
    if (compression_ == Compression::kNone) return std::string_view(block.input);
    const auto pack = compression_ == Compression::kGzip ? to_gzip : to_zstd;
    return std::string_view(block.output.get(), pack(block.input, block.output.get(), room));
  });
  next_ = (next_ + 1) % ring_.size();
  collect(ring_[next_]);
}

void Packer::collect(Block& block) {
  if (block.packed.valid()) sink_(block.packed.get());
  block.input.clear();
}

std::string Packer::finish() {
  if (!ring_[next_].input.empty()) start_block();
  for (size_t i = 0; i < ring_.size(); ++i) collect(ring_[(next_ + i) % ring_.size()]);
  return sum_.finish();
}

}  // namespace davit
