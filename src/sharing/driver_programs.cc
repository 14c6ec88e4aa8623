#include "sharing/driver_programs.h"

namespace davit {

Outcome run_driver_program(const Host& host, const Settings& settings, Strings argv, Strings env,
                           const std::function<void()>& prepare, std::chrono::milliseconds longer) {
  const auto& files = host.driver.files;
  const auto program = std::ranges::find_if(
      files, [&](const DriverFile& file) { return file.kind == DriverFile::Kind::kProgram && file.name == argv[0]; });
  if (program == files.end()) {
    throw Error(concat("driver ", host.driver.version, " has no ", argv[0], " on this host"),
                "install the driver's package that has it");
  }
  argv[0] = program->source;
  const auto nvml = find_nvml(host.driver, settings);
  // They ask for these by soname, which neither the store nor a driver container gives the host's loader.
  Strings preloaded = {nvml.path};
  for (const auto& file : files) {
    if (file.abi == kNativeAbi && library_stem(name_of(file.source)) == "libcuda") preloaded.push_back(file.source);
  }
  env.push_back("LD_PRELOAD=" + join(preloaded, ":"));
  env.push_back(library_path_variable(nvml.folders));
  // The MPS daemon starts its server by name, and Debian keeps that in another folder.
  Strings folders = {parent_of(program->source)};
  for (const auto& file : files) {
    if (file.name == "nvidia-cuda-mps-server") add_once(folders, parent_of(file.source));
  }
  env.push_back(concat("PATH=", join(folders, ":"), ":/usr/bin:/bin"));
  const bool starts_nvml = program->name == "nvidia-smi";
  return run(argv, (starts_nvml ? nvml.start_timeout : std::chrono::milliseconds(0)) + nvml.timeout + longer, env,
             prepare);
}

}  // namespace davit
