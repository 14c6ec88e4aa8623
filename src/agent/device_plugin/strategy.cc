#include "agent/device_plugin/strategy.h"

namespace davit {

Strategies choose_strategies(const Strings& configured, const Runtime& runtime) {
  const auto works = [&](const std::string& name) -> std::optional<bool> {
    if (name == "devices") return true;
    if (name == "cdi-cri") return runtime.cdi_field;
    return name == "cdi-annotations" ? runtime.cdi_annotations : runtime.wrapper_is_default;
  };
  const auto listed = join(configured, ",");
  if (std::ranges::any_of(configured, [&](auto& name) { return works(name) == true; })) return {configured, {}};
  if (std::ranges::any_of(configured, [&](auto& name) { return !works(name).has_value(); })) {
    return {configured, concat("cannot tell whether ", runtime.name.empty() ? "the container runtime" : runtime.name,
                               " acts on the strategy ", listed,
                               "; if pods start without their GPUs, set deviceListStrategy to devices")};
  }
  if (runtime.has_wrapper == true && (contains(configured, "envvar") || contains(configured, "volume-mounts"))) {
    return {configured, concat("with the strategy ", listed, " only pods that name a GPU RuntimeClass get their GPUs",
                               "; set runtimeClassName in each, or deviceListStrategy to cdi-cri")};
  }
  const auto* fallback = runtime.cdi_field == true         ? "cdi-cri"
                         : runtime.cdi_annotations == true ? "cdi-annotations"
                                                           : "devices";
  return {
      {fallback},
      concat(runtime.name, " as it is configured would ignore the strategy ", listed, ", so davit uses ", fallback)};
}

}  // namespace davit
