#include "inject/cache_tenant.h"

#include "base/file.h"
#include "inject/oci_spec.h"

namespace davit {
namespace {

Json engine_record(const Path& path) { return parse_json(read_file(path, 64 * kMiB).value_or("null"), path); }

/// A bundle is STORAGE/DRIVER-containers/ID/userdata.
CacheTenant podman_tenant(const HookTarget& target) {
  const auto folder = parent_of(parent_of(target.bundle));
  for (const auto* name : {"containers.json", "volatile-containers.json"}) {
    for (const auto& container : engine_record(under(folder, name))) {
      if (string_at(container, {"id"}) != target.id) continue;
      const auto image = string_at(parse_json(string_at(container, {"metadata"}), name), {"image-name"});
      return {"podman", repository_of(image), parent_of(parent_of(parent_of(folder)))};
    }
  }
  return {};
}

/// Docker mounts a container's /etc/hostname from DATA/containers/ID.
CacheTenant docker_tenant(const HookTarget& target) {
  for (const auto& mount : at(target.config, {"mounts"})) {
    const auto folder = parent_of(parent_of(string_at(mount, {"source"})));
    if (parent_of(string_at(mount, {"destination"})) != "/etc" || name_of(folder) != "containers") continue;
    const auto image = string_at(engine_record(concat(folder, "/", target.id, "/config.v2.json")), {"Config", "Image"});
    if (!image.empty()) return {"docker", repository_of(image), parent_of(parent_of(folder))};
  }
  return {};
}

}  // namespace

std::string repository_of(const std::string& image) {
  if (image.starts_with("sha256:")) return image;
  auto name = cut(image, "@").first;
  name = name.substr(0, name.find(':', name.rfind('/') + 1));
  for (const std::string_view usual : {"docker.io/library/", "docker.io/"}) {
    if (name.starts_with(usual)) return name.substr(usual.size());
  }
  return name;
}

CacheTenant tenant_of(const HookTarget& target) {
  CacheTenant tenant;
  if (const auto pod = describe_container(target.config).pod) {
    auto image = string_at(target.config, {"annotations", "io.kubernetes.cri-o.ImageName"});
    if (image.empty()) image = string_at(target.config, {"annotations", "io.kubernetes.cri.image-name"});
    if (!pod->name_space.empty()) tenant = {"namespace " + pod->name_space, repository_of(image)};
  } else {
    tenant = name_of(target.bundle) == "userdata" ? podman_tenant(target) : docker_tenant(target);
  }
  if (tenant.repository.empty()) throw Error("its engine does not say which image it has");
  return tenant;
}

}  // namespace davit
