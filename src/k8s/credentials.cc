#include "k8s/credentials.h"

#include "base/error.h"
#include "base/file.h"
#include "base/process.h"
#include "base/yaml.h"
#include "k8s/base64.h"
#include "k8s/credential_plugin.h"

namespace davit {
namespace {

constexpr const char* kServiceAccount = "/var/run/secrets/kubernetes.io/serviceaccount";

std::string must_read(const Path& path) {
  auto content = read_file(path);
  if (!content) throw BadInput(concat("there is no file ", path), "set KUBECONFIG to a kubeconfig whose files exist");
  return std::move(*content);
}

/// A kubeconfig, or an entry of one.
struct Section {
  Json keys;
  Path file;

  std::string text(std::string_view key) const { return string_at(keys, {key}); }

  /// Of the file that `key` names, or of KEY-data.
  std::string content(const std::string& key) const {
    const auto path = text(key);
    if (path.empty() || keys.contains(key + "-data")) return from_base64(text(key + "-data"));
    return must_read(path.starts_with('/') ? path : under(parent_of(absolute(file)), path));
  }
};

/// The first `kind` called `name` in the lists of that kind.
Section entry(const std::vector<Section>& configs, const std::string& kind, const std::string& name) {
  for (const auto& config : configs) {
    for (const auto& item : at(config.keys, {kind + "s"})) {
      if (string_at(item, {"name"}) == name) return {at(item, {kind}), config.file};
    }
  }
  throw BadInput(concat(configs[0].file, " has no ", kind, " called ", quote(name)),
                 "check it with: kubectl config view --minify");
}

void set_server(const std::string& url, const Path& source, Credentials& credentials) {
  const auto [scheme, rest] = cut(url, "://");
  const auto [address, prefix] = cut(rest, "/");
  if (scheme != "https" || address.empty()) {
    throw BadInput(concat(source, ": the server ", quote(url), " is not an https URL"), "use https://HOST:PORT");
  }
  const auto [host, port] = address.starts_with('[') ? cut(address.substr(1), "]") : cut(address, ":");
  credentials.host = host;
  if (!port.empty()) credentials.port = port.substr(port.starts_with(':') ? 1 : 0);
  for (const auto& part : split(prefix, "/")) credentials.prefix += "/" + part;
}

}  // namespace

Credentials read_kubeconfig(const Strings& paths) {
  std::vector<Section> configs;
  std::string current;
  for (const auto& path : paths) {
    if (!exists(path) && (!configs.empty() || &path != &paths.back())) continue;
    configs.push_back({parse_yaml(must_read(path), path), path});
    if (current.empty()) current = configs.back().text("current-context");
  }
  const auto context = entry(configs, "context", current);
  const auto cluster = entry(configs, "cluster", context.text("cluster"));
  const auto user = entry(configs, "user", context.text("user"));
  if (at(cluster.keys, {"insecure-skip-tls-verify"}) == true) {
    throw BadInput(concat(cluster.file, " sets insecure-skip-tls-verify, but davit always verifies the server"),
                   "give it the cluster's certificate-authority instead");
  }
  if (!cluster.text("proxy-url").empty())
    throw BadInput(concat(cluster.file, " sets proxy-url, but davit uses no proxy"), "name a server that it can reach");
  if (!user.text("as").empty())
    throw BadInput(concat(user.file, " sets `as`, but davit does not impersonate"), "give it that user's credentials");
  Credentials credentials;
  set_server(cluster.text("server"), cluster.file, credentials);
  credentials.server_name = cluster.text("tls-server-name");
  if (credentials.server_name.empty()) credentials.server_name = credentials.host;
  credentials.authority = cluster.content("certificate-authority");
  credentials.certificate = user.content("client-certificate");
  credentials.key = user.content("client-key");
  credentials.token = trim(user.content("tokenFile"));
  if (credentials.token.empty()) credentials.token = trim(user.text("token"));
  if (!credentials.token.empty() || !credentials.certificate.empty()) return credentials;
  if (!at(user.keys, {"exec"}).is_object()) {
    throw BadInput(concat(user.file, " has no token, client certificate or credential plugin"),
                   "give its user a token, a tokenFile, a client-certificate or an exec");
  }
  add_plugin_credentials(at(user.keys, {"exec"}), user.file, credentials);
  return credentials;
}

Credentials find_credentials() {
  const auto paths = split(environment("KUBECONFIG"), ":");
  if (!paths.empty()) return read_kubeconfig(paths);
  Credentials credentials;
  credentials.host = credentials.server_name = environment("KUBERNETES_SERVICE_HOST");
  if (credentials.host.empty()) throw BadInput("this is not a pod, and KUBECONFIG is not set", "set KUBECONFIG");
  if (const auto port = environment("KUBERNETES_SERVICE_PORT"); !port.empty()) credentials.port = port;
  credentials.authority = must_read(under(kServiceAccount, "ca.crt"));
  credentials.token = trim(must_read(under(kServiceAccount, "token")));
  return credentials;
}

}  // namespace davit
