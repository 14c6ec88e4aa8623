#include "host/managed.h"

#include <ctime>

#include "base/state_file.h"

namespace davit {
namespace {

constexpr int kMarkFormat = 1;

Path mark_path(const Settings& settings) { return under(settings.state_dir, "managed.json"); }

bool has_expired(const Json& mark, const Settings& settings) {
  constexpr int kSecondsToStart = 15 * 60;
  const auto expires = number_at(mark, {"expires"});
  if (!expires || *expires > std::time(nullptr)) return false;
  return at(mark, {"boot"}) == boot_id_of(settings) ||
         parse_number<int64_t>(cut(read_value(settings.on_host("proc/uptime")), ".").first) > kSecondsToStart;
}

}  // namespace

void mark_managed(const Settings& settings, const Managed& managed) {
  StateFile<Json>(mark_path(settings), kMarkFormat)
      .write({{"exempt_namespaces", managed.exempt_namespaces},
              {"log_only", managed.log_only},
              {"volume_mounts", managed.volume_mounts},
              {"expires", managed.expires},
              {"boot", boot_id_of(settings)},
              {"probe", managed.probe},
              {"compile_cache_mib", managed.compile_cache_mib}});
}

void unmark_managed(const Settings& settings) { remove_all(mark_path(settings)); }

void apply_managed_mark(Settings& settings) {
  if (!exists(mark_path(settings))) return;
  // A mark that is damaged or of a later format still says that the node is managed; it only exempts nobody.
  auto mark = Json::parse(read_value(mark_path(settings)), nullptr, false);
  if (has_expired(mark, settings)) return;
  if (number_at(mark, {"format"}) != kMarkFormat) mark = {};
  settings.kubelet_allocations = true;
  for (const auto& name : strings_at(mark, {"exempt_namespaces"})) add_once(settings.exempt_namespaces, name);
  settings.log_only |= at(mark, {"log_only"}) == true;
  settings.probe |= at(mark, {"probe"}) == true;
  if (const auto mib = number_at(mark, {"compile_cache_mib"}).value_or(0); mib > 0) {
    settings.compile_cache = true;
    settings.compile_cache_mib = mib;
  }
  settings.volume_mounts |= at(mark, {"volume_mounts"}) == true;
}

}  // namespace davit
