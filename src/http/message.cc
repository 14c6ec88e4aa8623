// The only file that includes Boost.Beast, which is slow to compile.

#include "http/message.h"

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/message.hpp>

namespace davit {
namespace {

namespace http = boost::beast::http;
using BeastText = boost::beast::string_view;
using boost::beast::error_code;

constexpr unsigned kHttp11 = 11;

std::string copy_of(BeastText text) { return {text.data(), text.size()}; }

}  // namespace

std::string HttpMessage::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (boost::beast::iequals(key, {name.data(), name.size()})) return value;
  }
  return {};
}

std::string HttpMessage::head() const {
  const auto add_headers = [&](http::fields& fields) {
    for (const auto& [name, value] : headers) {
      const auto escaped = printable(value);
      if (escaped.size() > 65'000)
        throw Error(concat("the HTTP header ", name, " is longer than the limit of 65000 bytes"), "shorten its value");
      fields.insert(name, escaped);
    }
    if (status != 0 || !body.empty()) fields.set(http::field::content_length, concat(body.size()));
  };
  if (status != 0) {
    http::response_header<> response;
    add_headers(response);
    return boost::beast::buffers_to_string(http::fields::writer(response, kHttp11, status).get());
  }
  http::request_header<> request;
  request.method_string(method);
  request.target(printable(target));
  add_headers(request);
  return boost::beast::buffers_to_string(http::fields::writer(request, kHttp11, request.method()).get());
}

/// Beast's parsers of requests and of responses share no base class.
struct HttpParser::Beast {
  virtual ~Beast() = default;
  /// Returns how many bytes were used.
  virtual size_t parse(std::string_view bytes, error_code& fault) = 0;
  virtual void parse_end(error_code& fault) = 0;
};

template <bool kIsRequest>
class HttpParser::BeastFor final : public Beast, http::basic_parser<kIsRequest> {
 public:
  BeastFor(HttpParser& owner, bool skips_body) : owner_(owner), message_(owner.message) {
    this->skip(skips_body);
    this->header_limit(owner.max_head_bytes_);
    this->body_limit(UINT64_MAX);  // Boost 1.74 takes "no limit" for a limit below zero
  }

  size_t parse(std::string_view bytes, error_code& fault) override {
    return this->put(boost::asio::const_buffer(bytes.data(), bytes.size()), fault);
  }
  void parse_end(error_code& fault) override { this->put_eof(fault); }

 private:
  void on_request_impl(http::verb, BeastText method, BeastText target, int, error_code&) override {
    message_.method = copy_of(method);
    message_.target = copy_of(target);
  }
  void on_response_impl(int status, BeastText, int, error_code&) override { message_.status = status; }
  void on_field_impl(http::field, BeastText name, BeastText value, error_code&) override {
    if (!owner_.has_head_) message_.headers.emplace_back(copy_of(name), copy_of(value));
  }
  void on_header_impl(error_code&) override { owner_.has_head_ = true; }
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  size_t on_body_impl(BeastText bytes, error_code&) override {
    message_.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  void on_chunk_header_impl(uint64_t, BeastText, error_code&) override {}
  size_t on_chunk_body_impl(uint64_t, BeastText bytes, error_code& fault) override {
    return on_body_impl(bytes, fault);
  }
  void on_finish_impl(error_code&) override { owner_.is_done_ = true; }

  HttpParser& owner_;
  HttpMessage& message_;
};

HttpParser::HttpParser(Kind kind, std::string source, size_t max_head_bytes)
    : source_(std::move(source)), max_head_bytes_(max_head_bytes) {
  if (kind != Kind::kResponse) {
    beast_ = std::make_unique<BeastFor<true>>(*this, kind == Kind::kRequest);
  } else {
    beast_ = std::make_unique<BeastFor<false>>(*this, false);
  }
}

HttpParser::~HttpParser() = default;

void HttpParser::feed(std::string_view bytes) {
  constexpr const char* kRemedy = "check the address, and any proxy in between";
  error_code fault;
  if (bytes.empty() && !is_done_) {
    if (has_head_) beast_->parse_end(fault);
    const bool is_foreign = !unparsed_.empty() && head_bytes_ == 0 && !unparsed_.starts_with("HTTP/");
    if (!is_done_) throw Error(source_ + (is_foreign ? " is not HTTP" : " was cut short"), kRemedy);
  }
  unparsed_ += bytes;
  std::string_view rest = unparsed_;
  while (!rest.empty() && !is_done_ && !fault) {
    const bool is_in_head = !has_head_;
    const auto used = beast_->parse(rest, fault);
    rest.remove_prefix(used);
    if (is_in_head) head_bytes_ += used;
  }
  unparsed_.erase(0, is_done_ ? unparsed_.size() : unparsed_.size() - rest.size());
  if (fault && fault != http::error::need_more && fault != http::error::header_limit)
    throw Error(source_ + (has_head_ ? " has a malformed chunk" : " is not HTTP"), kRemedy);
  // Beast's own limit holds for each call, not for the whole head, and not for a chunk's header or the trailer.
  if (head_bytes_ > max_head_bytes_ || (has_head_ ? 0 : head_bytes_) + unparsed_.size() >= max_head_bytes_) {
    throw HttpHeadTooLarge(concat(source_, " has headers larger than the limit of ", max_head_bytes_ / 1024, " KiB"),
                           kRemedy);
  }
}

}  // namespace davit
