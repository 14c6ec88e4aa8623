#include "http/message.h"

#include "testing/scratch.h"

namespace davit {
namespace {

using enum HttpParser::Kind;

HttpMessage parsed(HttpParser::Kind kind, std::string_view bytes, size_t step) {
  HttpParser parser(kind, "it", 1024);
  for (size_t at = 0; !parser.is_done(); at += step) parser.feed(bytes.substr(std::min(at, bytes.size()), step));
  return parser.message;
}

TEST(Http, AResponseIsReadInEachFramingHoweverItArrives) {
  for (const auto* rest : {"Content-Length: 5\r\n\r\nhello, and more", "\r\nhello",
                           "Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nLate: 1\r\n\r\n"}) {
    for (const size_t step : {1, 7, 4096}) {
      const auto response = parsed(kResponse, concat("HTTP/1.1 429 Slow\r\nretry-after:  3 \r\n", rest), step);
      EXPECT_EQ(response.status, 429);
      EXPECT_EQ(response.header("Retry-After"), "3");
      EXPECT_EQ(response.header("Late"), "");
      EXPECT_EQ(response.body, "hello");
    }
  }
}

TEST(Http, ABrokenResponseIsRefusedWithItsCause) {
  const std::string ok = "HTTP/1.1 200 OK\r\n";
  const auto chunked = ok + "Transfer-Encoding: chunked\r\n\r\n";
  const std::pair<std::string, const char*> cases[] = {
      {"", "was cut short"},
      {"SSH-2.0\r\n", "is not HTTP"},
      {ok + "Content-Length: 5\r\n\r\nhe", "was cut short"},
      {ok + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nhe", "is not HTTP"},
      {chunked + "2\r\nhe\r\n", "was cut short"},
      {chunked + "zz\r\n", "has a malformed chunk"},
      {chunked + "1;" + std::string(2000, 'x'), "limit of 1 KiB"},
      {ok + join(Strings(300, "a: b"), "\r\n") + "\r\n\r\n", "limit of 1 KiB"}};
  for (const auto& one : cases) {
    for (const size_t step : {1, 7, 4096})
      EXPECT_THAT(error_of([&] { parsed(kResponse, one.first, step); }), HasSubstr(one.second)) << one.first;
  }
}

TEST(Http, NoValueAddsALineToAHead) {
  const HttpMessage request{.method = "PATCH", .target = "/a\r\nb", .headers = {{"Token", "x\r\nY: z"}}, .body = "{}"};
  EXPECT_EQ(request.head(), "PATCH /a\\x0d\\x0ab HTTP/1.1\r\nToken: x\\x0d\\x0aY: z\r\nContent-Length: 2\r\n\r\n");
  EXPECT_EQ(HttpMessage{.status = 404}.head(), "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
  const HttpMessage large{.method = "GET", .target = "/", .headers = {{"Token", std::string(70'000, 'x')}}};
  EXPECT_THAT(error_of([&] { large.head(); }), HasSubstr("Token is longer than the limit"));
}

}  // namespace
}  // namespace davit
