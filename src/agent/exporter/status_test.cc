#include "agent/exporter/status.h"

#include <netinet/in.h>
#include <sys/resource.h>

#include "testing/scratch.h"

namespace davit {
namespace {

Fd connect_to(const StatusServer& server, Fd client = Fd(::socket(AF_INET, SOCK_STREAM, 0))) {
  const sockaddr_in address{AF_INET, htons(server.port()), {htonl(INADDR_LOOPBACK)}, {}};
  EXPECT_EQ(::connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  return client;
}

std::string ask_server(const StatusServer& server, const std::string& request) {
  const auto client = connect_to(server);
  client.write_all(request, "server");
  return client.read_all(32 * kMiB, "server");
}

TEST(Status, IsServedPastClientsThatSayNothing) {
  Status status;
  status.resources = {{"nvidia.com/gpu", 7, 1, true}};
  const StatusServer server("127.0.0.1", 0, {}, Anonymous::kDevices,
                            [&](const PageRequest& request) { return status_page(request.path, status); });
  std::vector<Fd> silent(StatusServer::kMaxClients + 5);
  for (auto& client : silent) client = connect_to(server);
  EXPECT_THAT(ask_server(server, "GET /?x HTTP/1.1\r\n\r\n"), HasSubstr("7 healthy, 1 unhealthy"));
  EXPECT_THAT(ask_server(server, "GET /readyz HTTP/1.1\r\n\r\n"), HasSubstr("HTTP/1.1 503"));
  EXPECT_THAT(ask_server(server, "PUT / HTTP/1.1\r\n\r\n"), HasSubstr("HTTP/1.1 405"));
  EXPECT_THAT(ask_server(server, std::string(StatusServer::kMaxRequestBytes, 'x')), HasSubstr("limit of 8 KiB"));
  EXPECT_THAT(ask_server(server, "GET /\r\n\r\n"), HasSubstr("HTTP/1.1 400"));
  EXPECT_THAT(ask_server(server, "HEAD / HTTP/1.0\r\n\r\n"), testing::EndsWith("\r\n\r\n"));
}

TEST(Status, WithNoDescriptorLeftTheServerRestsAndThenAnswers) {
  const StatusServer server("127.0.0.1", 0, {}, Anonymous::kDevices, [](const PageRequest&) {
    return Page{200, "fine"};
  });
  EXPECT_THAT(ask_server(server, "GET / HTTP/1.1\r\n\r\n"), HasSubstr("fine"));
  Fd client(::socket(AF_INET, SOCK_STREAM, 0));
  rlimit usual{};
  ::getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none_free{3, usual.rlim_max};  // the standard streams have these
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &none_free), 0);
  client = connect_to(server, std::move(client));
  client.write_all("GET / HTTP/1.1\r\n\r\n", "server");
  const auto start = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  const auto spent = std::clock() - start;
  char byte = 0;
  const bool was_answered = ::recv(client.get(), &byte, 1, MSG_DONTWAIT | MSG_PEEK) == 1;
  ::setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_FALSE(was_answered);
  EXPECT_LT(spent, CLOCKS_PER_SEC / 30);
  EXPECT_THAT(client.read_all(kMiB, "server"), HasSubstr("fine"));
}

TEST(Status, ALongAnswerArrivesWholeWhileAnotherClientReadsNothing) {
  const std::string body(16 * kMiB, 'x');
  const StatusServer server("127.0.0.1", 0, {}, Anonymous::kDevices, [&](const PageRequest&) {
    return Page{200, body};
  });
  const auto stalled = connect_to(server);
  stalled.write_all("GET / HTTP/1.1\r\n\r\n", "server");
  EXPECT_EQ(cut(ask_server(server, "GET / HTTP/1.1\r\n\r\n"), "\r\n\r\n").second.size(), body.size());
}

TEST(Status, APageThatFailsDoesNotEndTheAgent) {
  const StatusServer server("127.0.0.1", 0, {}, Anonymous::kDevices,
                            [](const PageRequest&) -> Page { throw std::out_of_range("no GPU"); });
  EXPECT_THAT(ask_server(server, "GET / HTTP/1.1\r\n\r\n"), HasSubstr("HTTP/1.1 500"));
}

TEST(Status, AStuckLoopIsUnhealthy) {
  Status status;
  EXPECT_EQ(status_page("/healthz", status).status, 200);
  status.updated -= std::chrono::hours(1);
  EXPECT_EQ(status_page("/healthz", status).status, 503);
}

TEST(Status, AProbeThatIsSlowToAskOutlastsClientsThatNeverRead) {
  const std::string body(8 * kMiB, 'x');
  const StatusServer server("127.0.0.1", 0, {}, Anonymous::kDevices, [&](const PageRequest& request) {
    return Page{200, request.path == "/healthz" ? "alive" : body};
  });
  std::vector<Fd> stalled;
  const auto stall = [&] {
    stalled.push_back(connect_to(server));
    stalled.back().write_all("GET /metrics HTTP/1.1\r\n\r\n", "server");
    char byte = 0;
    EXPECT_EQ(::recv(stalled.back().get(), &byte, 1, 0), 1);
  };
  while (stalled.size() < StatusServer::kMaxUnreadReplies) stall();
  const auto probe = connect_to(server);
  for (int i = 0; i < 5; ++i) stall();
  probe.write_all("GET /healthz HTTP/1.1\r\n\r\n", "server");
  EXPECT_THAT(probe.read_all(kMiB, "server"), testing::EndsWith("alive"));
}

}  // namespace
}  // namespace davit
