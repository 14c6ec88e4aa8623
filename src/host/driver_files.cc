#include "host/driver_files.h"

#include <dirent.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/process.h"
#include "base/root.h"
#include "base/version.h"
#include "formats/linker_cache.h"

namespace davit {
namespace {

using Kind = DriverFile::Kind;

constexpr const char* kGkeDriver = "/home/kubernetes/bin/nvidia";
constexpr const char* kNixosDriver = "/run/opengl-driver";

struct Named {
  const char* group;
  const char* name;
};

constexpr Named kPrograms[] = {
    {"utility", "nvidia-smi"},
    {"utility", "nvidia-debugdump"},
    {"utility", "nvidia-persistenced"},
    {"utility", "nv-fabricmanager"},
    {"utility", "nvidia-imex"},
    {"utility", "nvidia-imex-ctl"},
    {"compute", "nvidia-cuda-mps-control"},
    {"compute", "nvidia-cuda-mps-server"},
    {"graphics", "nvidia-xconfig"},
};

/// Each where a container gets it. On the host it may be below any of the config folders.
constexpr Named kConfigs[] = {
    {"compute", "/etc/OpenCL/vendors/nvidia.icd"},
    {"graphics", "/etc/vulkan/icd.d/nvidia_icd.json"},
    {"graphics", "/etc/vulkan/icd.d/nvidia_icd.x86_64.json"},
    {"graphics", "/etc/vulkan/icd.d/nvidia_icd.aarch64.json"},
    {"graphics", "/etc/vulkan/implicit_layer.d/nvidia_layers.json"},
    {"graphics", "/etc/vulkan/icd.d/nvidia_layers.json"},
    {"graphics", "/usr/share/glvnd/egl_vendor.d/10_nvidia.json"},
    {"graphics", "/usr/share/egl/egl_external_platform.d/09_nvidia_wayland2.json"},
    {"graphics", "/usr/share/egl/egl_external_platform.d/10_nvidia_wayland.json"},
    {"graphics", "/usr/share/egl/egl_external_platform.d/15_nvidia_gbm.json"},
    {"graphics", "/usr/share/egl/egl_external_platform.d/20_nvidia_xcb.json"},
    {"graphics", "/usr/share/egl/egl_external_platform.d/20_nvidia_xlib.json"},
    {"graphics", "/usr/share/nvidia/nvoptix.bin"},
    {"graphics", "/usr/share/X11/xorg.conf.d/10-nvidia.conf"},
    {"graphics", "/usr/share/X11/xorg.conf.d/nvidia-drm-outputclass.conf"},
};

bool is_nvidia_library(std::string_view stem) {
  return stem.starts_with("libnv") || stem.starts_with("libcuda") || stem.ends_with("_nvidia");
}

/// These ship with the driver but are numbered on their own.
bool has_own_version(std::string_view stem) { return stem.starts_with("libnvidia-egl-") || stem == "libnvidia-nvvm70"; }

/// Names that programs ask for, though no soname gives them.
Strings aliases_of(const std::string& stem, const std::string& soname) {
  if (stem == "libGLX_nvidia") return {"libGLX_indirect.so.0"};
  if (stem == "libnvidia-allocator") return {"gbm/nvidia-drm_gbm.so"};
  if (stem == "libvdpau_nvidia") return {"vdpau/" + soname};
  constexpr std::string_view kLinkable[] = {"libcuda",          "libnvidia-ml",          "libnvcuvid",
                                            "libnvidia-encode", "libnvidia-opticalflow", "libnvidia-vulkan-producer"};
  return contains(kLinkable, stem) ? Strings{stem + ".so"} : Strings{};
}

Path standard_folder_above(const Path& folder) {
  for (const auto& name : {"/lib/" + triplet(kNativeAbi), Path("/lib64")}) {
    if (is_within(folder, name) || is_within(folder, "/usr" + name)) return "/usr" + name;
  }
  return folder == "/usr/lib" ? folder : "";
}

class Search {
 public:
  Search(const Settings& settings, const Path& root, const std::string& version)
      : settings_(settings), root_path_(root), root_(root) {
    driver_.version = version;
  }

  FoundDriver run() && {
    timespec began{};
    ::clock_gettime(CLOCK_REALTIME, &began);
    list_library_folders();
    if (driver_.version.empty() && !driver_.installed_versions.empty()) {
      driver_.version = driver_.installed_versions.back();
    }
    // Programs and config files carry no version, so without its libraries they belong to some other driver.
    if (contains(driver_.installed_versions, driver_.version)) {
      for (const auto& [folder, name] : libraries_) add_library(folder, name);
      add_programs();
      add_configs();
      add_xorg_modules();
      add_firmware();
    }
    return {std::move(driver_), std::move(watched_), began};
  }

 private:
  /// A folder's stamp changes when it gains or loses a file, or appears.
  void watch(const Path& path) { add_once(watched_, under(root_path_, path)); }

  bool add(DriverFile file, const Path& path) {
    const auto real = root_.resolve(path);
    const auto is_same = [&](const DriverFile& other) { return other.name == file.name && other.abi == file.abi; };
    if (!real || !root_.open_regular(*real) || std::ranges::any_of(driver_.files, is_same)) return false;
    file.source = under(root_path_, *real);
    watch(parent_of(*real));
    driver_.files.push_back(std::move(file));
    return true;
  }

  Strings library_folders() {
    Strings folders = settings_.library_paths;
    for (const auto abi : {kNativeAbi, kCompatAbi}) {
      const auto multiarch = "/usr/lib/" + triplet(abi);
      folders.insert(folders.end(), {multiarch, "/lib/" + triplet(abi), multiarch + "/nvidia/current"});
      for (const auto& entry : root_.list(multiarch + "/nvidia")) {
        if (entry.type == DT_DIR) folders.push_back(concat(multiarch, "/nvidia/", entry.name));
      }
    }
    folders.insert(folders.end(),
                   {"/usr/lib64", "/lib64", "/usr/lib", "/usr/lib32", "/", "/usr/local/nvidia/lib64",
                    "/usr/local/glibc/usr/lib", "/usr/local/lib",  // Talos
                    under(kGkeDriver, "lib64"), under(kNixosDriver, "lib"), concat(kNixosDriver, "-32/lib")});
    watch(settings_.linker_cache);
    const auto cache = LinkerCache::parse(root_.read(settings_.linker_cache, LinkerCache::kMaxBytes).value_or(""));
    for (const auto& entry : cache.value_or(LinkerCache()).entries) {
      if (!is_nvidia_library(library_stem(entry.name))) continue;
      if (const auto real = root_.resolve(entry.path)) add_once(folders, parent_of(*real));
    }
    return folders;
  }

  void list_library_folders() {
    Strings seen;
    for (const auto& candidate : library_folders()) {
      for (const auto& folder : {candidate, under(candidate, "vdpau")}) {
        const auto real = root_.resolve(folder);
        if (!real || contains(seen, *real)) continue;
        seen.push_back(*real);
        if (folder != "/") watch(folder);
        for (const auto& entry : root_.list(*real)) note_library(*real, entry.name);
      }
    }
    std::ranges::sort(driver_.installed_versions, {}, [](const auto& text) { return Version::parse(text); });
  }

  void note_library(const Path& folder, const std::string& name) {
    const auto stem = library_stem(name);
    if (!is_nvidia_library(stem)) return;
    libraries_.emplace_back(folder, name);
    const auto suffix = cut(name, ".so.").second;
    const auto version = Version::parse(suffix);
    if ((stem == "libcuda" || stem == "libnvidia-ml") && version && version->size() >= 2 &&
        root_.open_regular(under(folder, name))) {
      add_once(driver_.installed_versions, suffix);
      if (driver_.library_folder.empty()) driver_.library_folder = standard_folder_above(folder);
    }
  }

  void add_library(const Path& folder, const std::string& link_name) {
    const std::string stem(library_stem(link_name));
    if (stem == "libglxserver_nvidia") return;
    if (!link_name.ends_with(".so." + driver_.version) && !has_own_version(stem)) return;
    const auto path = under(folder, link_name);
    const Fd file = root_.open_regular(path);
    const auto library = file ? read_shared_library(reader_of(file)) : std::nullopt;
    if (!library || (library->abi != kNativeAbi && library->abi != kCompatAbi)) return;
    const auto real = root_.resolve(path).value_or(path);
    const auto name = has_own_version(stem) ? name_of(real) : link_name;
    const auto soname = library->soname.empty() ? name : library->soname;
    if (find_library(soname, library->abi)) return;

    Strings names = {soname};
    add_once(names, name);
    for (const auto& alias : aliases_of(stem, soname)) add_once(names, alias);
    if (root_.find(under(folder, stem + ".so"))) add_once(names, stem + ".so");
    add({Kind::kLibrary, group_of_library(stem), name, {}, names, library->abi}, path);
    if (library->abi == kNativeAbi && (stem == "libcuda" || stem == "libnvidia-ml")) add_once(homes_, parent_of(real));
  }

  DriverFile* find_library(const std::string& name, Abi abi) {
    const auto found = std::ranges::find_if(
        driver_.files, [&](const auto& file) { return file.abi == abi && contains(file.names, name); });
    return found == driver_.files.end() ? nullptr : &*found;
  }

  /// Those nearest the libraries come first, as two drivers may be installed side by side.
  void add_programs() {
    Strings folders;
    for (const auto& home : homes_) {
      folders.insert(folders.end(), {"/usr/lib/nvidia/" + name_of(home), under(parent_of(home), "bin")});
    }
    folders.insert(folders.end(), {"/usr/bin", "/usr/sbin", "/bin", "/sbin", "/usr/local/bin", "/usr/local/sbin",
                                   "/opt/bin", "/run/current-system/sw/bin", "/"});
    watch("/usr/bin");
    for (const auto& [group, name] : kPrograms) {
      for (const auto& folder : folders) {
        Strings names = {under("/usr/bin", name)};
        if (folder == "/usr/sbin") names.push_back(under(folder, name));
        if (add({Kind::kProgram, group, name, {}, names}, under(folder, name))) break;
      }
    }
  }

  void add_configs() {
    Strings folders = settings_.config_paths;
    folders.insert(folders.end(), {"/etc", "/usr/local/share", "/usr/share", under(kNixosDriver, "share"),
                                   under(kNixosDriver, "etc"), kGkeDriver, "/"});
    for (const auto& [group, name] : kConfigs) {
      const std::string_view place = name;
      const auto relative = place.substr(place.starts_with("/etc") ? 4 : 10);
      for (const auto& folder : folders) {
        const auto path = under(folder, relative);
        if (root_.find(parent_of(path))) watch(parent_of(path));
        if (!add({Kind::kData, group, name_of(place), {}, {name}}, path)) continue;
        if (!place.ends_with(".bin")) follow_library_paths(root_.read(path, kMiB).value_or(""));
        break;
      }
    }
  }

  /// Fedora, NixOS and GKE name libraries by their whole path in config files, so a container needs those paths too.
  void follow_library_paths(const std::string& config) {
    for (const auto& word : split(config, "\"\n")) {
      auto* library = word.starts_with('/') ? find_library(name_of(word), kNativeAbi) : nullptr;
      if (library) add_once(library->names, normalized(word));
    }
  }

  /// At the host's paths, which its xorg.conf.d names, and at the X server's own.
  void add_xorg_modules() {
    Strings folders = {"/usr/lib/nvidia/current"};
    for (const auto& base : Strings{homes_.empty() ? "/" : homes_[0], "/usr/lib", "/usr/lib64", "/usr/X11R6/lib"}) {
      folders.push_back(under(base, "nvidia/xorg"));
      for (const auto* below : {"drivers", "extensions", "updates/drivers", "updates/extensions"}) {
        folders.push_back(concat(base, base.starts_with("/usr/X11R6") ? "/modules/" : "/xorg/modules/", below));
      }
    }
    const auto glx = "libglxserver_nvidia.so." + driver_.version;
    for (const auto& folder : folders) {
      Strings names = {under(folder, "nvidia_drv.so")};
      add_once(names, "/usr/lib/xorg/modules/drivers/nvidia_drv.so");
      add({Kind::kData, "graphics", "nvidia_drv.so", {}, names}, names[0]);
      names = {under(folder, glx), under(folder, "libglxserver_nvidia.so")};
      add_once(names, "/usr/lib/xorg/modules/extensions/libglxserver_nvidia.so");
      add({Kind::kData, "graphics", glx, {}, names}, names[0]);
    }
  }

  void add_firmware() {
    utsname kernel{};
    ::uname(&kernel);
    const auto custom = read_value(settings_.on_host("sys/module/firmware_class/parameters/path"));
    const auto below = "nvidia/" + driver_.version;
    for (const auto& base : {custom, under("/lib/firmware/updates", kernel.release), Path("/lib/firmware"),
                             Path("/lib/firmware/updates"), under("/lib/firmware", kernel.release),
                             Path("/usr/lib/firmware"), under(kGkeDriver, "firmware"), Path("/firmware")}) {
      for (const auto& entry : root_.list(under(base, below))) {
        if (!entry.name.starts_with("gsp") && !entry.name.starts_with("ucodes")) continue;
        const auto relative = under(below, entry.name);
        add({Kind::kFirmware, "firmware", entry.name, {}, {under("/lib/firmware", relative)}}, under(base, relative));
      }
    }
  }

  const Settings& settings_;
  Path root_path_;
  Root root_;
  Driver driver_;
  Strings watched_;
  std::vector<std::pair<Path, std::string>> libraries_;
  Strings homes_;  ///< the folders of libcuda and NVML
};

}  // namespace

FoundDriver find_driver_files(const Settings& settings, const Path& root, const std::string& version) {
  return Search(settings, root, version).run();
}

std::vector<FixedFile> find_service_files(const Settings& settings, const Path& driver_root) {
  using Role = FixedFile::Role;
  std::vector<FixedFile> files;
  const auto add = [&](Role role, const Path& path) {
    auto source = under(driver_root, path);
    if (!exists(source) && exists(settings.on_host(path))) source = settings.on_host(path);
    // Anyone can make /tmp/nvidia-mps, and a daemon's user can replace its socket, so neither may be a link.
    files.push_back({role, path, source, exists(source) && (role == Role::kGds || !read_link(source))});
  };
  add(Role::kPersistenced, "/run/nvidia-persistenced/socket");
  add(Role::kFabricManager, "/run/nvidia-fabricmanager/socket");
  const auto mps = environment("CUDA_MPS_PIPE_DIRECTORY");
  add(Role::kMps, mps.starts_with('/') ? normalized(mps) : "/tmp/nvidia-mps");
  add(Role::kGds, "/run/udev");
  add(Role::kGds, "/etc/cufile.json");
  return files;
}

}  // namespace davit
