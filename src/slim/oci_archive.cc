#include "slim/oci_archive.h"

#include <unistd.h>

#include "base/error.h"
#include "formats/digest.h"
#include "formats/tar.h"

namespace davit {
namespace {

constexpr const char* kManifestType = "application/vnd.oci.image.manifest.v1+json";

std::string member_header(const Path& path, uint64_t size) {
  TarHeader header{path};
  header.status.st_mode = S_IFREG | 0644;
  header.status.st_size = static_cast<off_t>(size);
  return tar_header(header, TarFormat::kGnu);
}

Path member_path(const Json& descriptor) {
  return "blobs/sha256/" + cut(string_at(descriptor, {"digest"}), ":").second;
}

}  // namespace

std::string layer_media_type(Compression compression) {
  constexpr const char* kEndings[] = {"", "+gzip", "+zstd"};
  return concat("application/vnd.oci.image.layer.v1.tar", kEndings[static_cast<int>(compression)]);
}

void OciArchive::write_at(uint64_t offset, std::string_view bytes) {
  if (::lseek(file_.get(), static_cast<off_t>(offset), SEEK_SET) < 0) throw os_error("seek in", name_);
  file_.write_all(bytes, name_);
}

Json OciArchive::add_blob(const std::string& media_type, const std::function<void(const Sink&)>& write) {
  // The header names the digest, so it is written last.
  const auto start = end_ + member_header("blob", 0).size();
  Digester sum;
  uint64_t size = 0;
  write([&](std::string_view bytes) {
    sum.add(bytes);
    write_at(start + size, bytes);
    size += bytes.size();
  });
  Json descriptor = {{"mediaType", media_type}, {"digest", sum.finish()}, {"size", size}};
  if (!digests_.insert(descriptor["digest"]).second) return descriptor;
  write_at(end_, member_header(member_path(descriptor), size));
  write_at(start + size, tar_padding(size));
  end_ = start + size + tar_padding(size).size();
  return descriptor;
}

Json OciArchive::add_document(const std::string& media_type, const Json& document) {
  return add_blob(media_type, [&](const Sink& sink) { sink(to_text(document)); });
}

void OciArchive::add_file(const Path& path, const std::string& content) {
  const auto bytes = member_header(path, content.size()) + content + tar_padding(content.size());
  write_at(std::exchange(end_, end_ + bytes.size()), bytes);
}

std::string OciArchive::finish(const Json& config, const Json& layers, const Json& annotations,
                               const std::string& tag) {
  const auto stored_config = add_document("application/vnd.oci.image.config.v1+json", config);
  auto manifest = add_document(kManifestType, {{"schemaVersion", 2},
                                               {"mediaType", kManifestType},
                                               {"config", stored_config},
                                               {"layers", layers},
                                               {"annotations", annotations}});
  manifest["annotations"] = {{"io.containerd.image.name", tag}, {"org.opencontainers.image.ref.name", tag}};
  Strings paths;
  for (const auto& layer : layers) paths.push_back(member_path(layer));
  add_file("oci-layout", to_text({{"imageLayoutVersion", "1.0.0"}}));
  add_file("index.json", to_text({{"schemaVersion", 2},
                                  {"mediaType", "application/vnd.oci.image.index.v1+json"},
                                  {"manifests", Json::array({manifest})}}));
  add_file(
      "manifest.json",
      to_text(Json::array({{{"Config", member_path(stored_config)}, {"RepoTags", Strings{tag}}, {"Layers", paths}}})));
  write_at(end_, tar_end_mark());
  // A repeated layer may have left bytes beyond the end.
  if (::ftruncate(file_.get(), static_cast<off_t>(end_ + tar_end_mark().size())) != 0) throw os_error("write", name_);
  return manifest["digest"];
}

}  // namespace davit
