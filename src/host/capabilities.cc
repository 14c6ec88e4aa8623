#include "host/capabilities.h"

#include "base/error.h"

namespace davit {
namespace {

constexpr std::string_view kNames[] = {"compute", "utility", "video", "graphics", "display", "ngx", "compat32"};

struct Group {
  std::string_view name;
  Capabilities wanted_by;
  std::string_view libraries;
};

constexpr Group kGroups[] = {
    {"firmware", ~0U, ""},
    {"utility", kUtility, "libnvidia-ml libnvidia-cfg libnvidia-nscq"},
    {"cuda", kCompute | kVideo,
     "libcuda libcudadebugger libnvidia-opencl libnvidia-ptxjitcompiler libnvidia-fatbinaryloader libnvidia-compiler "
     "libnvidia-pkcs11 libnvidia-pkcs11-openssl3 libnvidia-nvvm libnvidia-nvvm70 libnvidia-tileiras"},
    {"compute", kCompute, ""},
    // The graphics libraries need these two as much as CUDA does.
    {"shared", kCompute | kVideo | kGraphics | kDisplay, "libnvidia-gpucomp libnvidia-allocator"},
    {"video", kVideo, "libvdpau_nvidia libnvcuvid libnvidia-encode libnvidia-opticalflow"},
    {"graphics", kGraphics | kDisplay,
     "libnvidia-eglcore libnvidia-glcore libnvidia-tls libnvidia-glsi libnvidia-fbc libnvidia-ifr libnvidia-rtcore "
     "libnvidia-glvkspirv libnvidia-cbl libnvoptix libGLX_nvidia libEGL_nvidia libGLESv2_nvidia libGLESv1_CM_nvidia "
     "libnvidia-vulkan-producer libglxserver_nvidia libnvidia-egl-gbm libnvidia-egl-wayland libnvidia-egl-wayland2 "
     "libnvidia-egl-xcb libnvidia-egl-xlib libnvidia-present"},
    {"ngx", kNgx, "libnvidia-ngx"},
};

}  // namespace

Capabilities parse_capabilities(const Strings& words, Capabilities supported) {
  Capabilities capabilities = 0;
  for (const auto& raw : words) {
    const auto word = lower(raw);
    const auto* name = std::ranges::find(kNames, word);
    const Capabilities named = word == "all" ? supported : (1U << (name - kNames)) & supported;
    if (named == 0) {
      throw Error(concat(quote(raw), " is not a driver capability that this host supports"),
                  concat("use all, or some of: ", join(capability_names(supported), ",")));
    }
    capabilities |= named;
  }
  return capabilities;
}

Strings capability_names(Capabilities capabilities) {
  Strings names;
  for (size_t bit = 0; bit < std::size(kNames); ++bit) {
    if (capabilities & (1U << bit)) names.emplace_back(kNames[bit]);
  }
  return names;
}

std::string group_of_library(std::string_view stem) {
  for (const auto& group : kGroups) {
    if (contains(split(group.libraries, " "), stem)) return std::string(group.name);
  }
  return "other";
}

bool wants_group(Capabilities capabilities, std::string_view group) {
  const auto* known = std::ranges::find(kGroups, group, &Group::name);
  if (known == std::end(kGroups)) return (capabilities | kCompat32) == kAllCapabilities;
  return known->wanted_by == ~0U || (capabilities & known->wanted_by) != 0;
}

std::string_view library_stem(std::string_view file_name) {
  const auto suffix = file_name.find(".so");
  if (suffix == std::string_view::npos) return {};
  const bool ends_there = suffix + 3 == file_name.size() || file_name[suffix + 3] == '.';
  return ends_there ? file_name.substr(0, suffix) : std::string_view();
}

}  // namespace davit
