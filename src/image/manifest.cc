#include "image/manifest.h"

#include "base/error.h"
#include "formats/digest.h"

namespace davit {
namespace {

constexpr size_t kMaxManifests = 1000;
constexpr size_t kMaxLayers = 1000;
constexpr size_t kMaxManifestBytes = 64 * kMiB;
constexpr int kMaxIndexDepth = 8;

/// Whether the media type is unstated, or is OCI's or Docker's with one of these endings.
bool may_be_of_type(const Json& descriptor, std::initializer_list<std::string_view> endings) {
  const auto type = string_at(descriptor, {"mediaType"});
  return type.empty() || ((type.starts_with("application/vnd.oci.") || type.starts_with("application/vnd.docker.")) &&
                          std::ranges::any_of(endings, [&](auto ending) { return type.ends_with(ending); }));
}

/// An index may also list signatures, attestations, other systems' images and things of any type at all.
bool may_lead_to_image(const Json& descriptor) {
  const auto system = string_at(descriptor, {"platform", "os"});
  return (system.empty() || system == "linux") && at(descriptor, {"platform", "architecture"}) != "unknown" &&
         may_be_of_type(descriptor,
                        {"image.manifest.v1+json", "image.index.v1+json", "manifest.v2+json", "manifest.list.v2+json"});
}

class ManifestReader {
 public:
  ManifestReader(const std::function<std::optional<std::string>(const Path&)>& document, const ImageOptions& options)
      : document_(document), options_(options) {}

  Manifest run() && {
    if (document_("/manifest.json") && json_at("/manifest.json").is_array()) {
      for (const auto& image : json_at("/manifest.json")) {
        add(strings_at(image, {"RepoTags"}), normalized(string_at(image, {"Config"})), strings_at(image, {"Layers"}));
      }
    } else if (document_("/manifest.json") && document_("/version")) {
      // skopeo's `dir:`, which alone keeps a registry's manifest as it is
      is_flat_ = true;
      add_manifest("/manifest.json", json_at("/manifest.json"), {});
    } else if (document_("/index.json")) {
      add_index(json_at("/index.json"), {}, 1);
    } else {
      throw BadInput("it has no index.json, and no manifest.json that lists images",
                     "give an archive from docker save, an OCI layout or a root filesystem");
    }
    return choose();
  }

 private:
  Json json_at(const Path& path) {
    if (++documents_ > kMaxManifests) throw BadInput(concat("it passes the limit of ", kMaxManifests, " manifests"));
    const auto text = document_(path);
    if (!text) throw BadInput(concat(quote(path), " is missing, or is no JSON of at most 4 MiB"));
    bytes_ += text->size();
    if (bytes_ > kMaxManifestBytes) throw BadInput("its manifests pass the limit of 64 MiB", "save one image alone");
    const auto digest = digest_in_path(path);
    if (!digest.empty() && digest != digest_of(*text, digest))
      throw BadInput(concat(quote(path), " does not match its digest"));
    return parse_json(*text, path);
  }

  Path blob_path(const Json& descriptor) const {
    const auto digest = string_at(descriptor, {"digest"});
    if (!is_digest(digest)) throw BadInput(concat(quote(digest), " is no SHA-256 or SHA-512 digest"));
    const auto [algorithm, sum] = cut(digest, ":");
    return is_flat_ ? "/" + sum : concat("/blobs/", algorithm, "/", sum);
  }

  void add_index(const Json& index, const Strings& outer_tags, int depth) {
    if (depth > kMaxIndexDepth)
      throw BadInput(concat("its indexes nest past the limit of ", kMaxIndexDepth, " levels"));
    std::set<std::pair<Strings, std::string>> platforms;
    for (const auto& descriptor : at(index, {"manifests"})) {
      if (!may_lead_to_image(descriptor)) continue;
      auto tags = outer_tags;
      for (const auto* key : {"io.containerd.image.name", "org.opencontainers.image.ref.name"}) {
        if (auto tag = string_at(descriptor, {"annotations", key}); !tag.empty()) add_once(tags, tag.substr(0, 512));
      }
      const auto path = blob_path(descriptor);
      // An engine exports only the platforms that it pulled. Of one processor's variants, the first serves.
      const auto architecture = string_at(descriptor, {"platform", "architecture"});
      if (!architecture.empty() && (platforms.contains({tags, architecture}) || !document_(path))) continue;
      const auto manifest = json_at(path);
      if (manifest.contains("manifests")) {
        add_index(manifest, tags, depth + 1);
        continue;
      }
      if (!may_be_of_type(at(manifest, {"config"}), {"image.config.v1+json", "container.image.v1+json"})) continue;
      platforms.emplace(tags, architecture);
      add_manifest(path, manifest, tags);
    }
  }

  void add_manifest(const Path& path, const Json& manifest, const Strings& tags) {
    Strings layers;
    for (const auto& layer : at(manifest, {"layers"})) {
      layers.push_back(blob_path(layer));
      descriptors_[layers.back()] = layer;
    }
    add(tags, blob_path(at(manifest, {"config"})), layers, path);
  }

  void add(const Strings& tags, const Path& config, Strings layers, const Path& manifest = {}) {
    if (layers.size() > kMaxLayers) throw BadInput(concat("it passes the limit of ", kMaxLayers, " layers"));
    for (auto& layer : layers) layer = normalized(layer);
    const auto same = std::ranges::find(found_, config, &Candidate::config);
    if (same != found_.end()) {
      same->tags.insert(same->tags.end(), tags.begin(), tags.end());
    } else {
      found_.push_back({tags, config, std::move(layers), string_at(json_at(config), {"architecture"}), manifest});
    }
  }

  Manifest choose() {
    Strings names;
    for (const auto& one : found_)
      names.push_back(concat(one.tags.empty() ? "untagged" : one.tags[0], " (", one.architecture, ")"));
    if (!options_.tag.empty()) {
      std::erase_if(found_, [&](const Candidate& one) {
        return std::ranges::none_of(
            one.tags, [&](const auto& tag) { return full_reference(tag) == full_reference(options_.tag); });
      });
    }
    const auto wanted = options_.architecture.empty() ? kOwnArchitecture : options_.architecture;
    if (std::ranges::count(found_, wanted, &Candidate::architecture) > 0) {
      std::erase_if(found_, [&](const Candidate& one) { return one.architecture != wanted; });
    }
    if (names.empty()) throw BadInput("it holds no image for Linux");
    if (found_.size() != 1)
      throw BadInput(concat("it holds ", join(names, ", ")), "choose one of them with --tag and --arch");
    const auto& [tags, config, layers, architecture, manifest] = found_[0];
    const auto& top = manifest.empty() ? config : manifest;
    return {tags,
            json_at(config),
            layers,
            std::move(descriptors_),
            digest_of(document_(top).value_or(""), digest_in_path(top)),
            manifest.empty() ? Json() : at(json_at(manifest), {"annotations"})};
  }

  struct Candidate {
    Strings tags;
    Path config;
    Strings layers;
    std::string architecture;
    Path manifest;
  };

  const std::function<std::optional<std::string>(const Path&)>& document_;
  const ImageOptions& options_;
  std::vector<Candidate> found_;
  std::map<Path, Json> descriptors_;
  bool is_flat_ = false;
  size_t documents_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

Manifest read_manifest(const std::function<std::optional<std::string>(const Path&)>& document,
                       const ImageOptions& options) {
  return ManifestReader(document, options).run();
}

std::string digest_in_path(const Path& path) {
  const auto folder = parent_of(path);
  if (parent_of(folder) == "/blobs") return concat(name_of(folder), ":", name_of(path));
  return folder == "/" && is_digest("sha256:" + name_of(path)) ? "sha256:" + name_of(path) : "";
}

void apply_image_config(const Json& config, Image& image) {
  image.architecture = string_at(config, {"architecture"});
  for (const auto& assignment : strings_at(config, {"config", "Env"})) {
    auto [name, value] = cut(assignment, "=");
    image.env[name] = std::move(value);
  }
  image.entrypoint = strings_at(config, {"config", "Entrypoint"});
  for (auto& word : strings_at(config, {"config", "Cmd"})) image.entrypoint.push_back(std::move(word));
  Strings commands;
  for (const auto& step : at(config, {"history"})) {
    if (at(step, {"empty_layer"}) != true) commands.push_back(string_at(step, {"created_by"}));
  }
  if (commands.size() > image.layers.size()) return;  // squashed, so the history is of other layers
  // A base image may have come with no history.
  const auto first = image.layers.size() - commands.size();
  for (size_t i = 0; i < commands.size(); ++i) image.layers[first + i].command = commands[i];
}

std::string full_reference(std::string_view reference) {
  std::string name(reference);
  const auto host = cut(name, "/").first;
  if (host == name) {
    name.insert(0, "docker.io/library/");
  } else if (host != "localhost" && host.find_first_of(".:") == std::string::npos) {
    name.insert(0, "docker.io/");
  }
  return has_substring(name_of(name), ":") ? name : name + ":latest";
}

}  // namespace davit
