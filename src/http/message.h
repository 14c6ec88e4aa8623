#pragma once

// HTTP/1.1 messages, to and from bytes. The caller owns the socket.

#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace davit {

struct HttpMessage {
  std::string method = {};  ///< of a request
  std::string target = {};  ///< of a request
  int status = 0;           ///< of a response
  std::vector<std::pair<std::string, std::string>> headers = {};
  std::string body = {};

  /// The value of the first header of that name, in any case; empty if there is none.
  std::string header(std::string_view name) const;

  /// The start line and the headers, with Content-Length. Control characters are escaped, so no value adds a line.
  std::string head() const;
};

class HttpHeadTooLarge : public Error {
 public:
  using Error::Error;
};

/// Reads one message from bytes as they arrive. A kRequest ends with its head.
class HttpParser {
 public:
  enum class Kind { kRequest, kRequestWithBody, kResponse };

  /// `source` names the message in errors.
  HttpParser(Kind kind, std::string source, size_t max_head_bytes);
  ~HttpParser();

  /// No bytes mean that the connection has ended. A message that is malformed or cut short is an Error.
  void feed(std::string_view bytes);

  bool has_head() const { return has_head_; }
  bool is_done() const { return is_done_; }

  /// What has been read so far. The caller limits the body, and may remove what it has used.
  HttpMessage message;

 private:
  struct Beast;
  template <bool kIsRequest>
  class BeastFor;

  const std::string source_;
  const size_t max_head_bytes_;
  std::unique_ptr<Beast> beast_;
  std::string unparsed_;
  size_t head_bytes_ = 0;
  bool has_head_ = false;
  bool is_done_ = false;
};

}  // namespace davit
