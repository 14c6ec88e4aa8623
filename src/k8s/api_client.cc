#include "k8s/api_client.h"

#include "base/version.h"
#include "http/message.h"

namespace davit {
namespace {

using std::chrono::seconds;
using Clock = TlsConnection::Clock;

constexpr const char* kSource = "the API server's answer";
constexpr size_t kMaxHeadBytes = 64 << 10;
constexpr size_t kMaxRefusalBytes = 64 << 10;

std::string remedy_for(int status) {
  if (status == 401) return "renew the agent's token or certificate";
  if (status == 403) return "grant the agent the chart's RBAC rules";
  return {};
}

std::string reason_in(const std::string& refusal) {
  try {
    if (const auto message = string_at(parse_json(refusal, kSource), {"message"}); !message.empty())
      return message.substr(0, 500);
  } catch (const BadInput&) {  // a proxy's own page
  }
  return quote(trim(refusal));
}

std::string request_text(const std::string& method, const std::string& path, const Json& content,
                         const Credentials& credentials, bool keeps) {
  const auto host = has_substring(credentials.host, ":") ? concat("[", credentials.host, "]") : credentials.host;
  const bool strategic = method == kStrategicPatch;
  HttpMessage request{.method = strategic || method == kApplyPatch ? "PATCH" : method,
                      .target = credentials.prefix + path,
                      .headers = {{"Host", concat(host, ":", credentials.port)},
                                  {"User-Agent", concat("davit-node/", davit_version())},
                                  {"Accept", "application/json"}}};
  if (!keeps) request.headers.emplace_back("Connection", "close");
  if (!credentials.token.empty()) request.headers.emplace_back("Authorization", "Bearer " + credentials.token);
  if (!content.is_null()) {
    request.body = to_text(content);
    request.headers.emplace_back("Content-Type", concat("application/", strategic ? "strategic-" : "",
                                                        method == kApplyPatch       ? "apply-patch+yaml"
                                                        : request.method == "PATCH" ? "merge-patch+json"
                                                                                    : "json"));
  }
  return request.head() + request.body;
}

/// A date, which Retry-After may also be, counts as a second.
seconds retry_after_in(const HttpMessage& response) {
  const auto value = response.header("Retry-After");
  return seconds(value.empty() ? 0 : parse_number<unsigned>(value).value_or(1));
}

}  // namespace

ApiError::ApiError(int code, const std::string& cause, seconds wait)
    : Error(concat("the API server answered ", code, ": ", cause), remedy_for(code)),
      status(code),
      retry_after(std::clamp(wait, seconds(0), seconds(3600))) {}

int api_status(const std::exception& error) {
  const auto* refusal = dynamic_cast<const ApiError*>(&error);
  return refusal ? refusal->status : 0;
}

seconds retry_after(const std::exception& error) {
  const auto* refusal = dynamic_cast<const ApiError*>(&error);
  return refusal ? refusal->retry_after : seconds(0);
}

std::string ApiClient::exchange(const std::string& method, const std::string& path, const Json& content,
                                seconds timeout, const std::function<void(std::string&)>& on_piece) {
  const auto credentials = credentials_();
  const auto start = Clock::now();
  ++(method == "GET" ? reads : writes);
  if (counter_) ++(method == "GET" ? counter_->reads : counter_->writes);
  const bool keeps = is_connected();
  const auto deadline = start + std::min(timeout, seconds(15));
  auto connection = keeps ? std::move(kept_) : std::make_unique<TlsConnection>(credentials, stop_, deadline);
  connection->set_deadline(deadline);
  connection->write(request_text(method, path, content, credentials, keeps));
  HttpParser parser(HttpParser::Kind::kResponse, kSource, kMaxHeadBytes);
  while (!parser.has_head()) parser.feed(connection->read());
  auto& response = parser.message;
  if (response.status / 100 != 2) {
    while (!parser.is_done() && response.body.size() <= kMaxRefusalBytes) parser.feed(connection->read());
    throw ApiError(response.status, reason_in(response.body), retry_after_in(response));
  }
  for (connection->set_deadline(start + timeout);; parser.feed(connection->read())) {
    if (response.body.size() > kMaxObjectBytes) {
      throw Error(concat(kSource, " has an object of more than 8 MiB"),
                  "check the server's address, and any proxy in between");
    }
    if (on_piece) {
      on_piece(response.body);
      connection->set_deadline(Clock::now() + timeout);
    }
    if (parser.is_done()) break;
  }
  if (keeps) kept_ = std::move(connection);
  return std::move(response.body);
}

void ApiClient::connect(seconds timeout) {
  kept_ = std::make_unique<TlsConnection>(credentials_(), stop_, Clock::now() + timeout);
}

Json ApiClient::call(const std::string& method, const std::string& path, const Json& body, seconds timeout) {
  for (const auto deadline = Clock::now() + timeout;;) {
    try {
      return parse_json(exchange(method, path, body, std::chrono::ceil<seconds>(deadline - Clock::now()), {}), kSource);
    } catch (const ApiError& refusal) {
      const auto wait = refusal.retry_after;
      if (method != "GET" || wait == seconds(0) || Clock::now() + wait >= deadline || stop_.wait(wait)) throw;
    }
  }
}

void ApiClient::stream(const std::string& path, seconds timeout, const std::function<void(const Json&)>& use) {
  exchange("GET", path, {}, timeout, [&](std::string& unread) {
    for (size_t end = unread.find('\n'); end != std::string::npos; end = unread.find('\n')) {
      use(parse_json(std::string_view(unread).substr(0, end), kSource));
      unread.erase(0, end + 1);
    }
  });
}

}  // namespace davit
