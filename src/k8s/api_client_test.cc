#include "k8s/api_client.h"

#include <netinet/in.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <csignal>
#include <thread>

#include "k8s/backoff.h"
#include "k8s/watch.h"
#include "testing/scratch.h"

namespace davit {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::EndsWith;

/// A self-signed certificate for 127.0.0.1.
struct Identity {
  Identity() {
    X509_gmtime_adj(X509_getm_notBefore(certificate.get()), -60);
    X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
    X509_set_version(certificate.get(), X509_VERSION_3);
    X509_set_pubkey(certificate.get(), key.get());
    auto* name = X509_get_subject_name(certificate.get());
    X509_NAME_add_entry_by_txt(name, "O", MBSTRING_ASC, reinterpret_cast<const uint8_t*>("test"), -1, -1, 0);
    X509_set_issuer_name(certificate.get(), name);
    auto* names = X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, "IP:127.0.0.1");
    X509_add_ext(certificate.get(), names, -1);
    X509_EXTENSION_free(names);
    X509_sign(certificate.get(), key.get(), EVP_sha256());
  }

  /// The certificate and then the key.
  std::string pem() const {
    const std::shared_ptr<BIO> out(BIO_new(BIO_s_mem()), BIO_free);
    PEM_write_bio_X509(out.get(), certificate.get());
    PEM_write_bio_PrivateKey(out.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
    char* text = nullptr;
    const auto size = BIO_get_mem_data(out.get(), &text);
    return {text, static_cast<size_t>(size)};
  }

  std::shared_ptr<EVP_PKEY> key{EVP_EC_gen("P-256"), EVP_PKEY_free};
  std::shared_ptr<X509> certificate{X509_new(), X509_free};
};

/// A TLS server that gives each connection the next of its answers.
struct Api : testing::Test {
  Api() {
    std::signal(SIGPIPE, SIG_IGN);
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    EXPECT_EQ(::bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    ::listen(listener.get(), 8);
    ::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
    credentials.host = credentials.server_name = "127.0.0.1";
    credentials.port = concat(ntohs(address.sin_port));
    credentials.authority = identity.pem();
    SSL_CTX_use_certificate(context.get(), identity.certificate.get());
    SSL_CTX_use_PrivateKey(context.get(), identity.key.get());
  }
  ~Api() override { ::shutdown(listener.get(), SHUT_RDWR); }

  void serve(const Strings& answers) {
    server = std::jthread([this, answers] {
      for (const auto& answer : answers) {
        const Fd client(::accept(listener.get(), nullptr, nullptr));
        const std::shared_ptr<SSL> session(SSL_new(context.get()), SSL_free);
        SSL_set_fd(session.get(), client.get());
        char request[4096] = {};
        if (!client || SSL_accept(session.get()) != 1 || SSL_read(session.get(), request, 4095) <= 0) continue;
        requests.emplace_back(request);
        // In small records, so that lines and chunks are split.
        for (size_t sent = 0, step = answer.size() < 4096 ? 7 : 16384; sent < answer.size(); sent += step) {
          SSL_write(session.get(), &answer[sent], static_cast<int>(std::min(step, answer.size() - sent)));
        }
        if (answer == kSilentStream) SSL_read(session.get(), request, 1);
        while (!endless.empty() && SSL_write(session.get(), endless.data(), static_cast<int>(endless.size())) > 0) {
        }
      }
    });
  }

  static constexpr const char* kSilentStream = "HTTP/1.1 200 Silent\r\n\r\n";
  static std::string whole(const std::string& body, const std::string& head = "200 OK") {
    return concat("HTTP/1.1 ", head, "\r\nContent-Length: ", body.size(), "\r\n\r\n", body);
  }
  static std::string chunked(const Strings& lines) {
    std::string text = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (const auto& line : lines) text += concat(hex(line.size() + 1), "\r\n", line, "\n\r\n");
    return text + "0\r\n\r\n";
  }
  std::string fault() {
    return error_of([&] { client.call("GET", "/"); });
  }

  Identity identity;
  std::shared_ptr<SSL_CTX> context{SSL_CTX_new(TLS_server_method()), SSL_CTX_free};
  Fd listener{::socket(AF_INET, SOCK_STREAM, 0)};
  Credentials credentials;
  EventFd stop;
  ApiClient client{[this] { return credentials; }, stop};
  Strings requests;
  std::string endless;  ///< follows each answer until the client leaves
  std::jthread server;
};

TEST_F(Api, SendsTheTokenOfTheMoment) {
  serve({whole(R"({"a": 1})"), chunked({"{", "}"})});
  credentials.token = "old";
  EXPECT_EQ(client.call("GET", "/one")["a"], 1);
  credentials.token = "new";
  EXPECT_EQ(client.call("PATCH", "/two", {{"b", 2}}), Json::object());
  server.join();
  EXPECT_THAT(requests,
              ElementsAre(HasSubstr("Bearer old\r\n"),
                          AllOf(HasSubstr("Bearer new\r\n"), HasSubstr("merge-patch"), EndsWith(R"({"b":2})"))));
}

TEST_F(Api, TellsNothingToAServerThatItCannotVerify) {
  serve({whole("{}"), whole("{}")});
  credentials.server_name = "other.test";
  EXPECT_THAT(fault(), HasSubstr("is not trusted: hostname mismatch"));
  credentials.server_name = "127.0.0.1";
  credentials.authority = Identity().pem();
  EXPECT_THAT(fault(), HasSubstr("is not trusted"));
  server.join();
  EXPECT_THAT(requests, IsEmpty());
}

TEST_F(Api, PresentsAClientCertificate) {
  const Identity user;
  X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), user.certificate.get());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  serve({whole("{}"), whole("{}")});
  EXPECT_NE(fault(), "(no error)");
  credentials.certificate = credentials.key = user.pem();
  EXPECT_EQ(fault(), "(no error)");
}

TEST_F(Api, RefusesBrokenAnswersAndStopsWhenTold) {
  serve({"SSH-2.0\r\n", whole("{}  ").substr(0, 40), whole(std::string(ApiClient::kMaxObjectBytes + 1, ' ')),
         whole(R"({"message": "no nodes"})", "403 Forbidden")});
  EXPECT_THAT(fault(), HasSubstr("is not HTTP"));
  EXPECT_THAT(fault(), HasSubstr("was cut short"));
  EXPECT_THAT(fault(), HasSubstr("more than 8 MiB"));
  EXPECT_THAT(fault(), HasSubstr("answered 403: no nodes"));
  stop.notify();
  EXPECT_THAT(fault(), HasSubstr("did not answer"));
}

TEST_F(Api, AWatchResumesListsAgainOnlyAfter410AndHonours429) {
  const auto object = [](int version) { return concat(R"({"metadata": {"resourceVersion": ")", version, "\"}}"); };
  const auto list = [&](int version) {
    return whole(concat(R"({"metadata": {"resourceVersion": ")", version, R"("}, "items": [)", object(version), "]}"));
  };
  const auto event = [](const char* type, const std::string& content) {
    return concat(R"({"type": ")", type, R"(", "object": )", content, "}");
  };
  serve({list(1), chunked({event("MODIFIED", object(2)), event("BOOKMARK", object(3))}),
         whole("{}", "429 Slow\r\nRetry-After: 90"), chunked({event("ERROR", R"({"code": 410})")}), list(9),
         chunked({event("DELETED", object(10))})});
  Strings seen;
  std::vector<std::chrono::milliseconds> waits;
  run_watch(client, {"/nodes", "n",
                     [&](const Json& node) {
                       seen.push_back(string_at(node, {"metadata", "resourceVersion"}));
                     },
                     [](const std::string&) {},
                     [&](std::chrono::milliseconds wait) { return waits.push_back(wait), waits.size() < 5; }});
  server.join();
  EXPECT_THAT(seen, ElementsAre("1", "2", "9", ""));
  EXPECT_THAT(requests, ElementsAre(HasSubstr("%3Dn&resourceVersion=0 "), HasSubstr("resourceVersion=1 "),
                                    HasSubstr("resourceVersion=3 "), HasSubstr("resourceVersion=3 "),
                                    HasSubstr("%3Dn HTTP"), HasSubstr("resourceVersion=9 ")));
  EXPECT_LT(waits[1], 1s);
  EXPECT_GE(waits[2], 90s);
}

TEST_F(Api, ASilentWatchListsAgainAndReportsNoTrouble) {
  const auto list = whole(R"({"metadata": {"resourceVersion": "7"}, "items": []})");
  serve({list, kSilentStream, list, chunked({})});
  int lists = 0;
  std::string problem;
  run_watch(client, CollectionWatch{"/nodes", [] {}, [](const Json&, bool) {}, [&] { ++lists; },
                                    [&](const std::string& text) { problem += text; },
                                    [&, turns = 0](std::chrono::milliseconds) mutable { return ++turns < 3; }, 0, 2s});
  EXPECT_EQ(lists, 2);
  EXPECT_EQ(problem, "");
}

TEST_F(Api, OnlyAReadComesBackWhenToldToAndOnlyWithinItsTimeout) {
  const auto busy = [](int seconds) { return whole("{}", concat("429 Slow\r\nRetry-After: ", seconds)); };
  serve({busy(1), whole("7"), busy(60), busy(1)});
  EXPECT_EQ(client.call("GET", "/"), 7);
  EXPECT_THAT(fault(), HasSubstr("answered 429"));
  EXPECT_THAT(error_of([&] { client.call("POST", "/"); }), HasSubstr("answered 429"));
}

TEST_F(Api, AnEndlessAnswerIsCutOff) {
  endless = std::string(16'000, ' ');
  serve({"HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 502 Bad Gateway\r\n\r\n" + std::string(5000, '[')});
  EXPECT_THAT(error_of([&] { client.stream("/", 60s, [](const Json&) {}); }), HasSubstr("more than 8 MiB"));
  EXPECT_THAT(fault(), HasSubstr("answered 502"));
}

TEST_F(Api, AWatchThatNeverPausesEndsWhenTold) {
  for (int i = 0; i < 1000; ++i) endless += "{}\n";
  serve({"HTTP/1.1 200 OK\r\n\r\n"});
  int lines = 0;
  const auto hear = [&](const Json&) {
    ++lines;
    stop.notify();
  };
  EXPECT_THAT(error_of([&] { client.stream("/", 60s, hear); }), HasSubstr("did not answer"));
  EXPECT_LE(lines, 1000);
}

TEST_F(Api, AListStartsAgainOnceItsTokenHasExpired) {
  const auto first = whole(R"({"metadata": {"continue": "t"}, "items": ["a"]})");
  serve({first, whole("{}", "410 Gone"), first, whole(R"({"metadata": {"resourceVersion": "7"}, "items": ["b"]})"),
         chunked({R"({"type": "ERROR", "object": {"code": 429, "details": {"retryAfterSeconds": 99999999}}})"})});
  std::string heard;
  std::vector<std::chrono::milliseconds> waits;
  run_watch(client, CollectionWatch{
                        "/nodes", [&] { heard += "<"; }, [&](const Json& item, bool) { heard += string_at(item, {}); },
                        [&] { heard += ">"; }, [](const std::string&) {},
                        [&](std::chrono::milliseconds wait) { return waits.push_back(wait), waits.size() < 3; }, 1});
  server.join();
  EXPECT_EQ(heard, "<a<ab>");
  EXPECT_THAT(requests, ElementsAre(HasSubstr("limit=1 "), HasSubstr("limit=1&continue=t "), HasSubstr("limit=1 "),
                                    HasSubstr("continue=t "), HasSubstr("resourceVersion=7 ")));
  EXPECT_TRUE(waits.back() >= 1h && waits.back() < 62min);
}

TEST(Pages, AListThatNeverEndsIsRefused) {
  const auto get = [](const std::string&) { return Json{{"metadata", {{"continue", "t"}}}}; };
  EXPECT_THAT(error_of([&] { read_pages(get, "/?", [](const Json&) {}); }), HasSubstr("more than 1000 pages"));
}

TEST(Backoff, GrowsToAMinuteWithJitter) {
  Backoff backoff;
  EXPECT_LE(backoff.next(), 500ms);
  for (int i = 0; i < 10; ++i) backoff.next();
  std::set<std::chrono::milliseconds> waits;
  for (int i = 0; i < 100; ++i) waits.insert(backoff.next());
  EXPECT_GT(waits.size(), 50);
  EXPECT_GE(*waits.begin(), 30s);
  EXPECT_LE(*waits.rbegin(), 60s);
}

}  // namespace
}  // namespace davit
