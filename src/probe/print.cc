#include <cstdio>
#include <cstring>

#include "probe/probe.h"

namespace davit::probe {
namespace {

/// A cause can quote the environment, which must not break the line or drive a terminal.
void print_plain(FILE* out, const char* text) {
  for (; *text; ++text) std::fputc(*text < ' ' || *text > '~' ? '?' : *text, out);
}

void print_member(FILE* out, const char* before, const char* text) {
  std::fputs(before, out);
  std::fputs(*text ? "\"" : "null", out);
  for (const char* c = text; *c; ++c) {
    const bool plain = *c >= ' ' && *c <= '~' && *c != '"' && *c != '\\';
    std::fprintf(out, plain ? "%c" : "\\u%04x", static_cast<unsigned char>(*c));
  }
  if (*text) std::fputc('"', out);
}

void print_json(FILE* out, const Report& report, const char* cuda) {
  std::fprintf(out, R"({"ok":%s,"cuda_error":%d)", report.passed ? "true" : "false", report.cuda_error);
  print_member(out, R"(,"cause":)", report.cause);
  print_member(out, R"(,"remedy":)", report.remedy);
  print_member(out, R"(,"driver":)", report.driver);
  print_member(out, R"(,"libcuda":)", report.libcuda);
  print_member(out, R"(,"cuda":)", cuda);
  print_member(out, R"(,"toolkit":)", report.toolkits);
  std::fputs(R"(,"gpus":[)", out);
  for (int i = 0; i < report.device_count; ++i) {
    const auto& device = report.devices[i];
    print_member(out, i ? R"(,{"name":)" : R"({"name":)", device.name);
    print_member(out, R"(,"uuid":)", device.uuid);
    std::fprintf(out, R"(,"memory_bytes":%lu,"compute_capability":"%d.%d"})", device.memory_bytes, device.compute_major,
                 device.compute_minor);
  }
  std::fputs("]}\n", out);
}

void print_line(FILE* out, const Report& report, const char* cuda) {
  std::fputs(report.passed ? "davit-probe: ok" : "davit-probe: failed: ", out);
  print_plain(out, report.cause);
  std::fprintf(out, "; driver %s", report.driver[0] ? report.driver : "unknown");
  if (report.libcuda[0] && std::strcmp(report.libcuda, report.driver) != 0)
    std::fprintf(out, " with libcuda %s", report.libcuda);
  std::fprintf(out, ", CUDA %s, toolkit %s", *cuda ? cuda : "unknown", report.toolkits[0] ? report.toolkits : "none");
  for (int i = 0; i < report.device_count; ++i) {
    std::fprintf(out, ", GPU %d ", i);
    print_plain(out, report.devices[i].name);
    std::fprintf(out, " (%s)", report.devices[i].uuid);
  }
  if (!report.passed) std::fprintf(out, "; fix: %s", report.remedy);
  std::fputc('\n', out);
}

}  // namespace

void print_report(const Options& options, const Report& report) {
  char cuda[32] = "";
  if (report.cuda_level > 0)
    std::snprintf(cuda, sizeof cuda, "%d.%d", report.cuda_level / 1000, report.cuda_level % 1000 / 10);
  // A command's standard output is its own.
  FILE* out = options.command || (!report.passed && !options.json) ? stderr : stdout;
  (options.json ? print_json : print_line)(out, report, cuda);
  std::fflush(out);
  // Not a failure, as a program may bring a runtime of its own.
  if (report.passed && report.oldest_toolkit_major > report.cuda_level / 1000) {
    std::fprintf(
        stderr, "davit-probe: warning: toolkit %s is too new for a driver of CUDA %s; expect \"insufficient driver\"\n",
        report.toolkits, cuda);
  }
}

}  // namespace davit::probe
