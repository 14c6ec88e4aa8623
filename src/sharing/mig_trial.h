#pragma once

#include "base/fd.h"
#include "host/host.h"
#include "host/settings.h"

namespace davit {

/// Nothing can run on a GPU that is in MIG mode with no instance. While this lasts, such a GPU has one to be tested on.
/// What a killed trial left is removed by the next.
class MigTrial {
 public:
  /// `node` is kept as the GPUs are.
  MigTrial(Host& host, const Settings& settings)
      : host_(host), settings_(settings), is_alone_(!is_under_way(settings)) {}
  MigTrial(const MigTrial&) = delete;
  ~MigTrial();

  void make_testable(const std::string& gpu);

  /// Then a layout must not be applied.
  static bool is_under_way(const Settings& settings);

  /// For one who divides the GPU: its instances are no longer a trial's to remove.
  static void disown(const std::string& gpu, const Settings& settings);

 private:
  void remove_instance(const std::string& gpu);

  Host& host_;
  const Settings& settings_;
  const bool is_alone_;
  Strings gpus_;
  Fd presence_;
};

}  // namespace davit
