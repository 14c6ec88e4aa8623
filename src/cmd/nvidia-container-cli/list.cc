#include "cmd/nvidia-container-cli/commands.h"
#include "host/discover.h"
#include "plan/plan.h"

namespace davit {
namespace {

int list(const Arguments& arguments) {
  const auto settings = cli_settings(arguments);
  const auto host = discover(settings, Freshness::kCached);
  const bool everything = std::ranges::none_of(Strings{"device", "libraries", "binaries", "ipcs", "firmwares",
                                                       "compat32", "mig-config", "mig-monitor", "imex-channel"},
                                               [&](const auto& flag) { return arguments.has(flag); });
  const auto wants = [&](const char* flag) { return everything || arguments.is_on(flag); };

  Strings paths;
  auto request = cli_request(arguments, settings);
  if (everything && !host.gpus.empty()) request.devices = {"all"};
  if (everything || arguments.has("device") || arguments.has("imex-channel")) {
    for (const auto& device : plan(host, request).devices) {
      if (device.role != DeviceNode::Role::kDrm) paths.push_back(device.host_path);
    }
  }
  const auto add_files = [&](DriverFile::Kind kind, const char* flag) {
    for (const auto& file : host.driver.files) {
      if (file.kind == kind && wants(flag) && (!is_32_bit(file.abi) || wants("compat32"))) paths.push_back(file.source);
    }
  };
  add_files(DriverFile::Kind::kProgram, "binaries");
  add_files(DriverFile::Kind::kLibrary, "libraries");
  for (const auto& file : host.driver.fixed_files) {
    const bool of_driver = file.role == FixedFile::Role::kLibrary || file.role == FixedFile::Role::kData;
    if (file.present && file.role != FixedFile::Role::kGds && wants(of_driver ? "libraries" : "ipcs"))
      paths.push_back(file.source);
  }
  add_files(DriverFile::Kind::kFirmware, "firmwares");
  for (const auto& path : paths) {
    if (!is_turned_off(path, arguments)) print(path + "\n");
  }
  return 0;
}

}  // namespace

Command cli_list_command() {
  return {"list", "list the driver's files; with no flag, all of them",
          with_device_flags({{"libraries,l", "", "list libraries"},
                             {"binaries,b", "", "list programs"},
                             {"ipcs,i", "", "list sockets"},
                             {"firmwares,f", "", "list firmware"}}),
          list};
}

}  // namespace davit
