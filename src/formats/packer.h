#pragma once

#include <future>

#include "formats/digest.h"

namespace davit {

/// Compresses a stream on all cores. Each block of a fixed size becomes a frame of its own, so the output does not
/// depend on the number of cores.
class Packer {
 public:
  /// `sink` is called on the caller's thread.
  Packer(Compression compression, Sink sink);
  ~Packer();

  void add(std::string_view bytes);
  /// Returns the digest of all that was added.
  std::string finish();

 private:
  struct Block;
  void start_block();
  void collect(Block& block);

  Compression compression_;
  Sink sink_;
  size_t block_bytes_;
  Digester sum_;
  std::shared_future<void> summed_;  ///< ready once `sum_` has every block that was started
  std::vector<Block> ring_;
  size_t next_ = 0;
};

}  // namespace davit
