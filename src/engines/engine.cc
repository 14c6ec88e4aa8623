#include "engines/engine.h"

#include "base/error.h"
#include "base/file.h"
#include "base/process.h"
#include "base/root.h"

namespace davit {

std::optional<Path> find_on_host(const Settings& settings, const std::string& program) {
  if (settings.host_root == "/") return find_program(program);
  const Root host(settings.host_root);
  for (const auto* folder : {"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}) {
    if (const auto path = host.resolve(program.starts_with('/') ? program : under(folder, program))) {
      return settings.on_host(*path);
    }
  }
  return std::nullopt;
}

Strings runtime_mismatch(const Json& inherited, const Settings& settings) {
  const auto program = program_of(inherited);
  const auto name = name_of(program);
  if (program.empty() || name.starts_with("davit-") || name.starts_with("nvidia-")) return {};
  const auto wanted = find_on_host(settings, program);
  const auto remedy = concat("set runtime.runtimes = [", to_text(program), "] in /etc/davit/config.toml");
  for (const auto& runtime : settings.runtime_candidates()) {
    const auto picked = find_on_host(settings, runtime);
    if (!picked) continue;
    if (wanted && real_path(*picked) == real_path(*wanted)) return {};
    return {concat("the default handler runs ", program, ", and davit's do not; to use it, ", remedy)};
  }
  if (!wanted) return {};
  throw Error(concat("the default handler runs ", program, ", and davit's handlers would find no OCI runtime"), remedy);
}

}  // namespace davit
