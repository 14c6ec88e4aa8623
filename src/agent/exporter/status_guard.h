#pragma once

#include <memory>

#include "base/path.h"

struct ssl_st;
struct ssl_ctx_st;

namespace davit {

/// TLS and the token for the status server. Its files are read again when they change, so they can be rotated.
class StatusGuard {
 public:
  /// Each is optional.
  struct Files {
    Path certificate, key, token;
  };
  using Session = std::unique_ptr<ssl_st, void (*)(ssl_st*)>;

  /// A file that cannot be used is BadInput.
  explicit StatusGuard(Files files);

  bool has_tls() const { return context_ != nullptr; }
  Session accept(int socket);

  bool has_token() const { return !files_.token.empty(); }

  /// Whether that Authorization header has the token: as a bearer's, or as the password that a browser asks for.
  bool admits(std::string_view authorization) const;

 private:
  void load_certificate();
  std::string read_token() const;

  const Files files_;
  std::string loaded_;  ///< tells the files that `context_` was made from
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace davit
