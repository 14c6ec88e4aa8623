#include "host/nvidia_config.h"

#include "base/process.h"
#include "base/version.h"

namespace davit {
namespace {

enum class Type { kText, kSwitch, kInvertedSwitch, kList };

struct NvidiaKey {
  std::string_view name;
  Type type;
  std::string_view davit_key;  ///< empty if davit has no use for it
  std::string_view why_unused = {};
};

constexpr std::string_view kNoLdconfig = "davit writes the linker cache itself";
constexpr std::string_view kOneProgram = "davit-runtime does that program's work itself";
constexpr std::string_view kOneLog = "davit keeps one log, at one level";

constexpr NvidiaKey kNvidiaKeys[] = {
    {"disable-require", Type::kInvertedSwitch, "container.check-requirements"},
    {"swarm-resource", Type::kText, "access.swarm-variables"},
    {"accept-nvidia-visible-devices-envvar-when-unprivileged", Type::kSwitch, "access.unprivileged-environment"},
    {"accept-nvidia-visible-devices-as-volume-mounts", Type::kSwitch, "access.volume-mounts"},
    {"supported-driver-capabilities", Type::kText, "container.supported-capabilities"},
    {"nvidia-container-cli.root", Type::kText, "driver.root"},
    {"nvidia-container-cli.path", Type::kText, "", kOneProgram},
    {"nvidia-container-cli.environment", Type::kList, "", kOneProgram},
    {"nvidia-container-cli.debug", Type::kText, "", kOneLog},
    {"nvidia-container-cli.ldcache", Type::kText, "driver.linker-cache"},
    {"nvidia-container-cli.load-kmods", Type::kSwitch, "host.load-modules"},
    {"nvidia-container-cli.no-pivot", Type::kSwitch, "", kNoLdconfig},
    {"nvidia-container-cli.no-cgroups", Type::kInvertedSwitch, "container.require-device-cgroup"},
    {"nvidia-container-cli.user", Type::kText, "", "davit does not change user"},
    {"nvidia-container-cli.ldconfig", Type::kText, "", kNoLdconfig},
    {"nvidia-container-runtime.debug", Type::kText, "runtime.log-file"},
    {"nvidia-container-runtime.log-level", Type::kText, "", kOneLog},
    {"nvidia-container-runtime.mode", Type::kText, "runtime.mode"},
    {"nvidia-container-runtime.runtimes", Type::kList, "runtime.runtimes"},
    {"nvidia-container-runtime.modes.cdi.default-kind", Type::kText, "cdi.default-kind"},
    {"nvidia-container-runtime.modes.cdi.annotation-prefixes", Type::kList, "cdi.annotation-prefixes"},
    {"nvidia-container-runtime.modes.cdi.spec-dirs", Type::kList, "cdi.spec-dirs"},
    {"nvidia-container-runtime.modes.csv.mount-spec-path", Type::kText, "driver.csv-dir"},
    {"nvidia-container-runtime.modes.csv.compat-container-root", Type::kText, "container.compat-dir"},
    {"nvidia-container-runtime.modes.jit-cdi.nvcdi-feature-flags", Type::kList, "", "davit has no such variants"},
    {"nvidia-container-runtime.modes.jit-cdi.nvcdi-disable-hooks", Type::kList, "", "davit has one hook"},
    {"nvidia-container-runtime.modes.legacy.cuda-compat-mode", Type::kText, "container.forward-compatibility"},
    {"nvidia-container-runtime-hook.path", Type::kText, "", kOneProgram},
    {"nvidia-container-runtime-hook.skip-mode-detection", Type::kSwitch, "", "the hook works in every mode"},
    {"nvidia-ctk.path", Type::kText, "", kOneProgram},
    {"features.allow-cuda-compat-libs-from-container", Type::kSwitch, "", "davit mounts nothing from an image"},
    {"features.allow-ldconfig-from-container", Type::kSwitch, "", kNoLdconfig},
    {"features.allow-unknown-oci-spec-fields", Type::kSwitch, "", "davit always keeps unknown fields"},
    {"features.disable-cuda-compat-lib-hook", Type::kInvertedSwitch, "container.forward-compatibility"},
    {"features.disable-imex-channel-creation", Type::kInvertedSwitch, "host.create-imex-channels"},
    {"features.ignore-imex-channel-requests", Type::kInvertedSwitch, "access.imex-channels"},
    {"features.no-additional-gids-for-device-nodes", Type::kInvertedSwitch, "container.device-groups"},
};

struct StockLine {
  std::string_view key;
  std::string_view value;
  bool is_commented = false;
};

constexpr StockLine kStock[] = {
    {"accept-nvidia-visible-devices-as-volume-mounts", "false", true},
    {"accept-nvidia-visible-devices-envvar-when-unprivileged", "true", true},
    {"disable-require", "false"},
    {"supported-driver-capabilities", R"("compat32,compute,display,graphics,ngx,utility,video")"},
    {"swarm-resource", R"("DOCKER_RESOURCE_GPU")", true},
    {"nvidia-container-cli.debug", R"("/var/log/nvidia-container-toolkit.log")", true},
    {"nvidia-container-cli.environment", "[]"},
    {"nvidia-container-cli.ldcache", R"("/etc/ld.so.cache")", true},
    {"nvidia-container-cli.ldconfig", R"("@/sbin/ldconfig")"},
    {"nvidia-container-cli.load-kmods", "true"},
    {"nvidia-container-cli.no-cgroups", "false", true},
    {"nvidia-container-cli.path", R"("/usr/bin/nvidia-container-cli")", true},
    {"nvidia-container-cli.root", R"("/run/nvidia/driver")", true},
    {"nvidia-container-cli.user", R"("root:video")", true},
    {"nvidia-container-runtime.debug", R"("/var/log/nvidia-container-runtime.log")", true},
    {"nvidia-container-runtime.log-level", R"("info")"},
    {"nvidia-container-runtime.mode", R"("auto")"},
    {"nvidia-container-runtime.runtimes", R"(["runc", "crun"])"},
    {"nvidia-container-runtime.modes.cdi.annotation-prefixes", R"(["cdi.k8s.io/"])"},
    {"nvidia-container-runtime.modes.cdi.default-kind", R"("nvidia.com/gpu")"},
    {"nvidia-container-runtime.modes.cdi.spec-dirs", R"(["/etc/cdi", "/var/run/cdi"])"},
    {"nvidia-container-runtime.modes.csv.mount-spec-path",
     R"("/etc/nvidia-container-runtime/host-files-for-container.d")"},
    {"nvidia-container-runtime.modes.legacy.cuda-compat-mode", R"("ldconfig")"},
    {"nvidia-container-runtime-hook.path", R"("nvidia-container-runtime-hook")"},
    {"nvidia-container-runtime-hook.skip-mode-detection", "false"},
    {"nvidia-ctk.path", R"("nvidia-ctk")"},
};

/// Nobody chose such a value, so it needs no note.
bool is_stock(const std::string& key, const Json& value) {
  const auto* line = std::ranges::find(kStock, key, &StockLine::key);
  return line != std::end(kStock) && !line->is_commented &&
         (to_text(value) == line->value || value == "@/sbin/ldconfig.real");  // Ubuntu's
}

}  // namespace

Path nvidia_config_path() {
  if (auto named = environment("NVIDIA_CTK_CONFIG_FILE_PATH"); !named.empty()) return named;
  const auto config_home = environment("XDG_CONFIG_HOME");
  return under(config_home.empty() ? "/etc" : config_home, "nvidia-container-runtime/config.toml");
}

void apply_nvidia_setting(const std::string& key, const Json& value, const Path& source, Settings& settings) {
  const auto origin = concat(source, ": ", key);
  const auto* known = std::ranges::find(kNvidiaKeys, key, &NvidiaKey::name);
  if (known == std::end(kNvidiaKeys)) {
    Strings names;
    for (const auto& other : kNvidiaKeys) names.emplace_back(other.name);
    const auto advice = suggest(key, names);
    settings.notes.push_back(concat(origin, " is unknown and has no effect", advice.empty() ? "" : "; ", advice));
  } else if (known->davit_key.empty()) {
    if (!is_stock(key, value)) settings.notes.push_back(concat(origin, " has no effect: ", known->why_unused));
  } else if (known->davit_key == "runtime.log-file" && !string_at(value, {}).starts_with('/')) {
    settings.notes.push_back(concat(origin, " has no effect: it is not an absolute path"));
  } else if (known->davit_key == "container.forward-compatibility") {
    // Two keys can turn this off, and neither turns it back on.
    if (value == "disabled" || value == true) settings.forward_compatibility = false;
  } else if (known->type == Type::kInvertedSwitch && value.is_boolean()) {
    apply_setting(known->davit_key, !value.get<bool>(), origin, settings);
  } else if (!contains(Json{"", "/dev/null"}, value)) {  // the toolkit's ways to say "not set"
    apply_setting(known->davit_key, value, origin, settings);
  }
}

Json nvidia_setting_type(std::string_view key) {
  const auto* known = std::ranges::find(kNvidiaKeys, key, &NvidiaKey::name);
  if (known == std::end(kNvidiaKeys)) return {};
  return known->type == Type::kText ? Json("") : known->type == Type::kList ? Json::array() : Json(false);
}

std::string stock_nvidia_config() {
  std::string text;
  std::string table;
  for (const auto& [key, value, is_commented] : kStock) {
    const auto dot = key.rfind('.');
    if (dot != std::string_view::npos && key.substr(0, dot) != table) {
      table = key.substr(0, dot);
      text += concat("\n[", table, "]\n");
    }
    text += concat(is_commented ? "#" : "", key.substr(dot + 1), " = ", value, "\n");
  }
  return text;
}

std::string toolkit_version(std::string_view title) {
  return concat(title, " version ", kToolkitVersion, "\ncommit: davit-", davit_version(), "\n");
}

}  // namespace davit
