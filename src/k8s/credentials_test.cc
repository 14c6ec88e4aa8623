#include "k8s/credentials.h"

#include "testing/scratch.h"

namespace davit {
namespace {

Credentials read(const Scratch& scratch, const std::string& cluster, const std::string& user) {
  return read_kubeconfig({scratch.write(
      "config", concat("current-context: b\ncontexts: [{name: a}, {name: b, context: {cluster: c, user: u}}]\n",
                       "clusters: [{name: c, cluster: {", cluster, "}}]\nusers: [{name: u, user: {", user, "}}]\n"))});
}

TEST(Kubeconfig, TakesDataAndFilesRelativeToItself) {
  const Scratch scratch;
  scratch.write("pki/client.pem", "pair");
  scratch.write("token", "secret\n");
  const auto found = read(scratch, "server: 'https://[fd00::1]:6443/k8s/c-1/', certificate-authority-data: cm9vdA==",
                          "client-certificate: pki/client.pem, client-key: pki/client.pem, tokenFile: token");
  EXPECT_THAT(
      (Strings{found.host, found.port, found.prefix, found.server_name, found.authority, found.key, found.token}),
      ElementsAre("fd00::1", "6443", "/k8s/c-1", "fd00::1", "root", "pair", "secret"));
  EXPECT_EQ(read(scratch, "server: 'https://api.test'", "token: t").port, "443");
}

TEST(Kubeconfig, OfSeveralFilesTheFirstWinsAndAMissingOneIsPassedOver) {
  const Scratch scratch;
  read(scratch, "server: 'https://api.test'", "token: second");
  scratch.write("own/token", "first");
  const auto own = scratch.write("own/config", "users: [{name: u, user: {tokenFile: token}}]");
  const auto found = read_kubeconfig({"/absent", own, under(scratch.path(), "config")});
  EXPECT_EQ(found.host, "api.test");
  EXPECT_EQ(found.token, "first");
  EXPECT_THAT(error_of([] { read_kubeconfig({"/absent"}); }), HasSubstr("there is no file /absent"));
}

TEST(Kubeconfig, RunsACredentialPluginAgainOnlyWhenItsTokenExpires) {
  const Scratch scratch;
  const auto script = scratch.write("plugin", R"sh(echo "$KUBERNETES_EXEC_INFO" >>"$0.calls"
printf '{\n"status": {"token": "%s", "expirationTimestamp": "%s"}}' "$WHO$(wc -l <"$0.calls")" "$1")sh");
  const auto token = [&](const char* expiry) {
    return read(scratch, "server: 'https://a'",
                concat("exec: {apiVersion: v1, command: sh, args: [", script, ", '", expiry,
                       "'], env: [{name: WHO, value: node}]}"))
        .token;
  };
  EXPECT_EQ(token("2999-01-01T00:00:00Z"), "node1");
  EXPECT_EQ(token("2999-01-01T00:00:00Z"), "node1");
  EXPECT_EQ(token("2001-01-01T00:00:00Z"), "node2");
  EXPECT_EQ(token("2001-01-01T00:00:00Z"), "node3");
  EXPECT_THAT(scratch.read("plugin.calls"), HasSubstr(R"("kind":"ExecCredential")"));
  EXPECT_THAT(error_of([&] { read(scratch, "server: 'https://a'", "exec: {command: 'false'}"); }),
              HasSubstr("gave no credentials"));
}

TEST(Kubeconfig, RefusesWhatIsUnsafeOrCannotWork) {
  const Scratch scratch;
  const auto fault = [&](const char* cluster, const char* user) {
    return error_of([&] { read(scratch, cluster, user); });
  };
  EXPECT_THAT(fault("server: 'http://a'", "token: t"), HasSubstr("is not an https URL"));
  EXPECT_THAT(fault("server: 'https://a', insecure-skip-tls-verify: true", "token: t"), HasSubstr("always verifies"));
  EXPECT_THAT(fault("server: 'https://a'", "exec: {command: absent-plugin}"), HasSubstr("is not installed"));
  EXPECT_THAT(fault("server: 'https://a', proxy-url: 'http://p'", "token: t"), HasSubstr("uses no proxy"));
  EXPECT_THAT(fault("server: 'https://a'", "token: t, as: other"), HasSubstr("does not impersonate"));
  EXPECT_THAT(fault("server: 'https://a'", "tokenFile: gone"), HasSubstr("there is no file"));
}

}  // namespace
}  // namespace davit
