#pragma once

// Digests as images name them: `sha256:HEX` or `sha512:HEX`.

#include "formats/stream.h"

namespace davit {

class Digester {
 public:
  /// By the algorithm that the digest `like` names, else SHA-256.
  explicit Digester(std::string_view like = {});
  ~Digester();
  void add(std::string_view bytes);
  std::string finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

bool is_digest(std::string_view text);
std::string digest_of(std::string_view bytes, std::string_view like = {});

/// Lets `read` have the stream, passes what it leaves, and returns the digest of it all.
std::string read_and_digest(Stream& stream, const std::function<void(Stream&)>& read, std::string_view like = {});

}  // namespace davit
