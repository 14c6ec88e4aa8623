#include "sharing/driver_programs.h"

#include <sys/stat.h>

#include "testing/scratch.h"

namespace davit {
namespace {

TEST(DriverPrograms, TheMpsDaemonFindsItsServerInAnotherFolder) {
  const Scratch scratch;
  Host host;
  for (const auto& [path, script] : {std::pair("bin/nvidia-cuda-mps-control", "exec nvidia-cuda-mps-server"),
                                     {"sbin/nvidia-cuda-mps-server", "echo serving"}}) {
    auto& file = host.driver.files.emplace_back();
    file.kind = DriverFile::Kind::kProgram;
    file.name = name_of(path);
    file.source = scratch.write(path, concat("#!/bin/sh\n", script, "\n"));
    ::chmod(file.source.c_str(), 0755);
  }
  EXPECT_EQ(run_driver_program(host, Settings(), {"nvidia-cuda-mps-control"}).output, "serving\n");
}

}  // namespace
}  // namespace davit
