#include "k8s/credential_plugin.h"

#include <mutex>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/process.h"

namespace davit {
namespace {

using namespace std::chrono_literals;

/// The `status` of its ExecCredential.
Json run_plugin(const Json& exec, const Path& kubeconfig) {
  const auto name = string_at(exec, {"command"});
  const bool is_relative = has_substring(name, "/") && !name.starts_with('/');
  const auto program = find_program(is_relative ? under(parent_of(absolute(kubeconfig)), name) : name);
  if (!program)
    throw BadInput(concat(kubeconfig, " logs in with ", quote(name), ", which is not installed"),
                   "install it, or give its whole path");
  const Json request = {
      {"apiVersion", at(exec, {"apiVersion"})}, {"kind", "ExecCredential"}, {"spec", {{"interactive", false}}}};
  Strings env = {"KUBERNETES_EXEC_INFO=" + to_text(request)};
  for (const auto& variable : at(exec, {"env"}))
    env.push_back(concat(string_at(variable, {"name"}), "=", string_at(variable, {"value"})));
  for (const auto& own : own_environment()) {
    if (std::ranges::none_of(env, [&](const auto& set) { return cut(set, "=").first == cut(own, "=").first; }))
      env.push_back(own);
  }
  const auto argv = Strings{*program} + strings_at(exec, {"args"});
  Child child(argv, env, Child::Stderr::kDiscarded);
  std::string output;
  while (const auto line = output.size() < kMiB ? child.read_line(30s) : std::nullopt) output += *line;
  // Not through parse_json, whose message would quote a part of the token.
  auto status = child.finish(1s) == 0 ? at(Json::parse(output, nullptr, false), {"status"}) : Json();
  if (string_at(status, {"token"}).empty() && string_at(status, {"clientCertificateData"}).empty())
    throw Error(concat("the credential plugin of ", kubeconfig, " gave no credentials"),
                "to see why, run: " + join(argv, " "));
  return status;
}

}  // namespace

void add_plugin_credentials(const Json& exec, const Path& kubeconfig, Credentials& credentials) {
  static struct {
    std::mutex mutex;
    Json exec, status;
    std::chrono::steady_clock::time_point taken;
  } last;
  const std::lock_guard lock(last.mutex);
  const auto now = std::chrono::steady_clock::now();
  // Times in UTC compare as text. The age limit replaces one that was revoked, or that states no end.
  const auto expiry = string_at(last.status, {"expirationTimestamp"});
  if (last.exec != exec || now > last.taken + 10min ||
      (!expiry.empty() && expiry <= utc_text(std::time(nullptr) + 60))) {
    last.status = run_plugin(exec, kubeconfig);
    last.exec = exec;
    last.taken = now;
  }
  credentials.token = string_at(last.status, {"token"});
  credentials.certificate = string_at(last.status, {"clientCertificateData"});
  credentials.key = string_at(last.status, {"clientKeyData"});
}

}  // namespace davit
