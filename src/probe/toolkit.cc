#include <glob.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "probe/probe.h"

namespace davit::probe {
namespace {

/// Whole versions only: the soname of every 11.x is libcudart.so.11.0.
constexpr const char* kRuntime = "libcudart.so.[0-9]*.[0-9]*.[0-9]*";
constexpr const char* kWheel = "python3*/{site,dist}-packages/nvidia_cuda_runtime*-[0-9]*.dist-info";

void add_toolkit(const char* text, Report& report) {
  int major = 0;
  int minor = 0;
  const char* end = text + std::strlen(text);
  const char* dot = std::from_chars(text, end, major).ptr;
  if (major <= 0 || *dot != '.') return;
  std::from_chars(dot + 1, end, minor);
  char version[32];
  std::snprintf(version, sizeof version, "%d.%d", major, minor);
  if (std::strstr(report.toolkits, version)) return;
  const auto used = std::strlen(report.toolkits);
  std::snprintf(report.toolkits + used, sizeof report.toolkits - used, "%s%s", used ? "+" : "", version);
  report.oldest_toolkit_major = used ? std::min(report.oldest_toolkit_major, major) : major;
}

/// Adds each match of `pattern` in the folders of a list such as PATH. Its version follows `marker` in its name.
void search(const char* folders, const char* below, const char* pattern, const char* marker, Report& report) {
  for (const char* folder = folders; folder && *folder;) {
    const auto length = std::strcspn(folder, ":");
    char whole[4096];
    std::snprintf(whole, sizeof whole, "%.*s%s/%s", static_cast<int>(length), folder, below, pattern);
    glob_t found{};
    if (glob(whole, GLOB_BRACE, nullptr, &found) == 0) {
      for (size_t i = 0; i < found.gl_pathc; ++i) {
        const char* at = std::strstr(std::strrchr(found.gl_pathv[i], '/'), marker);
        if (at) add_toolkit(at + std::strlen(marker), report);
      }
    }
    globfree(&found);
    folder += length + (folder[length] == ':');
  }
}

}  // namespace

void find_toolkits(Report& report) {
  search(std::getenv("LD_LIBRARY_PATH"), "", kRuntime, ".so.", report);
  search("/usr/local/cuda*/lib64:/usr/lib/*-linux-gnu:/usr/lib64", "", kRuntime, ".so.", report);
  // Python environments and conda keep their libraries beside a folder on PATH.
  for (const char* programs : {"/usr/bin:/usr/local/bin", static_cast<const char*>(std::getenv("PATH"))}) {
    search(programs, "/../lib", kRuntime, ".so.", report);
    search(programs, "/../lib{,64}", kWheel, "-", report);
  }
  if (const char* stated = std::getenv("CUDA_VERSION"); stated && !report.toolkits[0]) add_toolkit(stated, report);
}

}  // namespace davit::probe
