#include "formats/digest.h"

// These calls, unlike their successors, bring no more of OpenSSL into a static program than the hashes.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

namespace davit {

struct Digester::State {
  bool is_long;
  SHA256_CTX sha256;
  SHA512_CTX sha512;
};

Digester::Digester(std::string_view like) : state_(std::make_unique<State>()) {
  state_->is_long = like.starts_with("sha512:");
  state_->is_long ? SHA512_Init(&state_->sha512) : SHA256_Init(&state_->sha256);
}

Digester::~Digester() = default;

void Digester::add(std::string_view bytes) {
  state_->is_long ? SHA512_Update(&state_->sha512, bytes.data(), bytes.size())
                  : SHA256_Update(&state_->sha256, bytes.data(), bytes.size());
}

std::string Digester::finish() {
  std::vector<uint8_t> sum(state_->is_long ? SHA512_DIGEST_LENGTH : SHA256_DIGEST_LENGTH);
  state_->is_long ? SHA512_Final(sum.data(), &state_->sha512) : SHA256_Final(sum.data(), &state_->sha256);
  std::string text = state_->is_long ? "sha512:" : "sha256:";
  for (const auto byte : sum) text += hex(byte, 2);
  return text;
}

bool is_digest(std::string_view text) {
  const size_t digits = text.starts_with("sha256:") ? 64 : text.starts_with("sha512:") ? 128 : 0;
  return digits > 0 && text.size() == 7 + digits && text.find_first_not_of("0123456789abcdef", 7) == text.npos;
}

std::string digest_of(std::string_view bytes, std::string_view like) {
  Digester sum(like);
  sum.add(bytes);
  return sum.finish();
}

std::string read_and_digest(Stream& stream, const std::function<void(Stream&)>& read, std::string_view like) {
  Digester sum(like);
  Tap tap(stream, [&](std::string_view bytes) { sum.add(bytes); });
  read(tap);
  tap.drain();
  return sum.finish();
}

}  // namespace davit
