#include "inject/refresh.h"

#include "base/file.h"
#include "cmd/davit/commands.h"
#include "host/procfs.h"
#include "host/tegra.h"
#include "host/wsl.h"
#include "sharing/mig_apply.h"

namespace davit {
namespace {

/// A GPU that is set aside for virtual machines is not the host's.
bool has_own_gpu(const Settings& settings) {
  if (loaded_module(settings.on_host("proc")) || is_wsl(settings) || is_tegra(settings)) return true;
  const auto devices = settings.on_host("sys/bus/pci/devices");
  return std::ranges::any_of(list_folder(devices), [&](const auto& name) {
    const auto device = under(devices, name);
    return read_value(device + "/vendor") == "0x10de" && read_value(device + "/class").starts_with("0x03") &&
           name_of(read_link(device + "/driver").value_or("")) != "vfio-pci";
  });
}

int run_refresh(const Arguments& arguments) {
  const auto settings = load_settings();
  if (arguments.is_on("if-gpu") && !has_own_gpu(settings)) {
    print(arguments.is_on("json") ? pretty({{"gpu_count", 0}}) : "this host has no NVIDIA GPU to refresh for\n");
    return 0;
  }
  std::vector<MigChange> restored;
  std::vector<Error> mig_failures;
  try {
    restored = restore_mig(settings);
  } catch (const Error& error) {
    mig_failures.emplace_back(concat("the MIG layout is not restored: ", error.what()), error.remedy());
  }
  auto result = refresh(settings);
  result.failures.insert(result.failures.end(), mig_failures.begin(), mig_failures.end());
  const auto& driver = result.host.driver;
  if (arguments.is_on("json")) {
    Strings failures;
    for (const auto& failure : result.failures) failures.push_back(one_line(failure));
    print(pretty({{"driver_version", driver.version},
                  {"gpu_count", result.host.gpus.size()},
                  {"store", driver.store.empty() ? Json() : Json(driver.store)},
                  {"files_linked", result.store.linked},
                  {"files_copied", result.store.copied},
                  {"removed_versions", result.store.removed_versions},
                  {"cdi_specs", result.specs},
                  {"notes", settings.notes},
                  {"warnings", result.warnings},
                  {"failures", failures}}));
  } else {
    std::vector<Strings> rows = {{"driver", driver.version}, {"GPUs", concat(result.host.gpus.size())}};
    if (!driver.store.empty()) {
      rows.push_back({"store", concat(driver.store, " (", result.store.linked, " files linked, ", result.store.copied,
                                      " copied)")});
    }
    for (const auto& version : result.store.removed_versions) rows.push_back({"removed", "driver " + version});
    for (const auto& change : restored) rows.push_back({"MIG", concat("GPU ", change.index, ": ", change.description)});
    for (const auto& spec : result.specs) rows.push_back({"CDI spec", spec});
    for (const auto& note : settings.notes) rows.push_back({"note", note});
    print(table(rows));
  }
  warn(result.warnings);
  for (const auto& failure : result.failures) report("davit", failure);
  return result.failures.empty() ? 0 : 1;
}

}  // namespace

Command refresh_command() {
  return {"refresh",
          "update the driver store, device nodes and CDI specs for the loaded driver",
          {{"if-gpu", "", "on a host with no GPU, do nothing and succeed"}, json_flag()},
          run_refresh};
}

}  // namespace davit
