#pragma once

// What the layers of `davit doctor` share. Each check adds findings, and returns a line about what it saw.

#include "diagnose/finding.h"
#include "health/verdict.h"
#include "host/host.h"
#include "host/procfs.h"
#include "host/settings.h"

namespace davit::doctor {

using Variables = std::map<std::string, std::string>;

struct Process {
  Path folder;       ///< in /proc
  std::string name;  ///< at most 15 characters

  Strings arguments() const;
  /// The value of `--flag VALUE` or `--flag=VALUE`; empty if there is none.
  std::string option(std::string_view flag) const;
  Variables variables() const;
};

/// A GPU on the PCI bus.
struct Card {
  std::string address;
  std::string driver;  ///< the kernel driver that has it; empty if none
};

struct Exam {
  Settings settings;  ///< with the driver's roots filled in, and forbidding any change to the host
  std::vector<Process> processes;
  Strings kernel_log;  ///< only the lines about GPUs

  // Each is set by a layer, for those above it.
  std::vector<Card> cards;
  std::optional<Module> module;
  Driver driver;
  std::optional<Host> host;
  HealthReport health;
  bool driver_is_down = false;  ///< so the layers that need it would only repeat the cause
  bool has_daemon = false;      ///< an engine that runs as root
  bool has_gpu_handler = false;

  Findings findings;     ///< of the layer that is being checked
  bool skipped = false;  ///< likewise
  Json facts;            ///< for the bundle, so only what is known to hold no secret
  Strings secrets;       ///< values that were seen, and must not reach the bundle

  void error(std::string id, std::string message, std::string remedy, Strings evidence = {});
  void warning(std::string id, std::string message, std::string remedy, Strings evidence = {});
  /// An error that leaves no GPU usable.
  void fatal(std::string id, std::string message, std::string remedy, Strings evidence = {});
  /// Marks the layer as not checked, and returns `why`.
  std::string skip(std::string why);

  const Process* process(std::string_view name) const;
  /// The last few lines of the kernel's log that contain `text`.
  Strings logged(std::string_view text) const;
};

std::vector<Process> read_processes(const Path& proc);
Strings read_kernel_log(const Path& kmsg);
Variables variables_of(const Strings& assignments);

/// What a program prints, run with the caller's environment so that it finds the caller's own engine.
struct Answer {
  bool ok = false;
  std::string text;  ///< its standard output, or on failure why
};
Answer ask_program(Strings argv);

std::string check_pci(Exam& exam);
std::string check_binding(Exam& exam);
std::string check_modules(Exam& exam);
std::string check_version(Exam& exam);
std::string check_device_nodes(Exam& exam);
std::string check_libraries(Exam& exam);
std::string check_gpus(Exam& exam);
std::string check_fabric(Exam& exam);
std::string check_engines(Exam& exam);
std::string check_cdi(Exam& exam);
std::string check_cgroups(Exam& exam);
std::string check_kubelet(Exam& exam);
std::string check_topology(Exam& exam);

/// The driver's library of that stem for the host's own ABI; null if it has none.
const DriverFile* find_library(const Driver& driver, std::string_view stem);

/// Whether a name or path is of davit's or of NVIDIA's.
inline bool is_for_gpus(std::string_view name) { return has_substring(name, "nvidia") || has_substring(name, "davit"); }

}  // namespace davit::doctor
