#pragma once

#include "base/error.h"
#include "host/host.h"

namespace davit {

/// A GPU, or one MIG device of it. Points into a Host.
struct Selected {
  const Gpu* gpu;
  const MigDevice* mig = nullptr;

  bool operator==(const Selected&) const = default;

  /// `0` or `0:1`
  std::string index() const;
  const std::string& uuid() const { return mig ? mig->uuid : gpu->uuid; }
};

/// A refusal that a fresher inventory might lift.
class UnavailableGpu : public Error {
 public:
  using Error::Error;
};

/// What one index, UUID (or unique start of one) or PCI address names; nothing if this host has no such device.
std::optional<Selected> find_device(const Host& host, const std::string& name);

/// Whether `pattern`, with `*` for any text, matches anywhere in `text`, as the incumbent's patterns do.
bool matches(const std::string& pattern, const std::string& text);

/// Whether `name` is the GPU's index, UUID, address or model. A model is named whole, or with stars, so that the index
/// 0 does not name every A100.
bool is_named(const Host& host, const Gpu& gpu, const std::string& name);

/// The devices that `names` stand for, each once. `all` is every usable GPU, or its MIG devices if it has any, but
/// for the UUIDs in `left_out`.
std::vector<Selected> select_devices(const Host& host, const Strings& names, const Strings& left_out = {});

}  // namespace davit
