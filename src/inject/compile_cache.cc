#include "inject/compile_cache.h"

#include "base/file.h"
#include "base/process.h"
#include "compile_cache/store.h"
#include "inject/cache_tenant.h"
#include "inject/oci_spec.h"

namespace davit {
namespace {

void check_cacheable(const Json& config) {
  if (has_user_namespace(config)) throw Error("it has a user namespace of its own");
  // A file that one container writes gets its categories, and the next could not read it.
  if (!string_at(config, {"process", "selinuxLabel"}).empty() &&
      !has_substring(string_at(config, {"process", "selinuxLabel"}), ":spc_t:"))
    throw Error("SELinux confines it");
}

}  // namespace

RootEdits with_compile_cache(RootEdits edits, const Settings& settings) {
  if (!settings.compile_cache) return edits;
  edits.compile_cache = settings.compile_cache_folder();
  edits.compile_cache_mib = settings.compile_cache_mib;
  return edits;
}

std::map<std::string, Path> default_cache_paths(const std::map<std::string, std::string>& env, unsigned uid,
                                                std::string_view passwd) {
  const auto first_of = [&](std::initializer_list<const char*> names, const std::string& otherwise) {
    for (const auto* name : names) {
      if (env.contains(name) && !env.at(name).empty()) return env.at(name);
    }
    return otherwise;
  };
  // These are PyTorch's and runc's answers for a user that has no entry.
  auto user = concat("uid_", uid);
  Path home = "/";
  for (auto line : split(passwd, "\n")) {
    std::array<std::string, 6> fields;
    for (auto& field : fields) std::tie(field, line) = cut(line, ":");
    if (parse_number<unsigned>(fields[2]) != uid) continue;
    user = fields[0];
    home = fields[5];
    break;
  }
  home = first_of({"HOME"}, home);
  user = first_of({"LOGNAME", "USER", "LNAME", "USERNAME"}, user);
  std::ranges::replace_if(
      user, [](char c) { return contains(std::string_view("\\/:*?\"<>|"), c); }, '_');

  std::map<std::string, Path> paths;
  const auto add = [&](const char* part, std::initializer_list<const char*> variables, const Path& base,
                       const std::string& rest) {
    if (first_of(variables, "").empty() && base.starts_with('/')) paths[part] = normalized(under(base, rest));
  };
  add("cuda", {"CUDA_CACHE_PATH"}, home, ".nv/ComputeCache");
  add("triton", {"TRITON_CACHE_DIR", "TRITON_HOME"}, home, ".triton/cache");
  add("inductor", {"TORCHINDUCTOR_CACHE_DIR"}, first_of({"TMPDIR", "TEMP", "TMP"}, "/tmp"), "torchinductor_" + user);
  add("vllm", {"VLLM_CACHE_ROOT"}, first_of({"XDG_CACHE_HOME"}, under(home, ".cache")), "vllm/torch_compile_cache");
  add("cupy", {"CUPY_CACHE_DIR"}, home, ".cupy/kernel_cache");
  return paths;
}

void mount_compile_cache(Rootfs& rootfs, const RootEdits& edits, const HookTarget& target, int pid,
                         const Strings& compute_capabilities) {
  const auto id = [&](const char* name) {
    return static_cast<unsigned>(number_at(target.config, {"process", "user", name}).value_or(0));
  };
  std::map<std::string, Path> paths;
  Path cache;
  try {
    check_cacheable(target.config);
    const auto tenant = tenant_of(target);
    if (!is_host_root() && tenant.data_home.empty()) throw Error("its pod is rootless");
    const CacheStore store(is_host_root() ? edits.compile_cache : under(tenant.data_home, "davit/compile-cache"),
                           edits.compile_cache_mib * kMiB);
    for (const auto& cleared : store.trim())
      rootfs.log().info(concat("cleared the compile cache of ", cleared.key.repository, " to make room"));
    paths = default_cache_paths(describe_container(target.config).env, id("uid"),
                                rootfs.root().read("/etc/passwd", 4 * kMiB).value_or(""));
    Strings parts;
    for (const auto& [part, path] : paths) parts.push_back(part);
    cache =
        store.enter({tenant.scope, tenant.repository, id("uid"), edits.driver_version, join(compute_capabilities, ",")},
                    pid, id("gid"), parts);
  } catch (const Error& error) {
    return rootfs.log().warn("the container gets no compile cache: " + one_line(error));
  }
  Strings mounted;
  for (const auto& [part, path] : paths) {
    if (rootfs.mount_cache(under(cache, part), path, id("uid"), id("gid"))) mounted.push_back(path);
  }
  if (!mounted.empty())
    rootfs.log().info(concat("mounted the compile cache ", name_of(cache), " on ", join(mounted, ", ")));
}

}  // namespace davit
