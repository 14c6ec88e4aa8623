#include "slim/stored_image.h"

#include <unistd.h>

#include "image/exporter.h"
#include "image/source.h"
#include "slim/scratch.h"

namespace davit {
namespace {

class ImageOpener {
 public:
  ImageOpener(const ImageOptions& options, const Path& scratch) : options_(options), scratch_(scratch) {}

  StoredImage open(const std::string& source) && {
    auto opened = ImageSource::open(source);
    if (!opened.folder.empty()) {
      from_folder(Root(opened.folder));
    } else if (opened.archive) {
      from_archive(std::move(opened.archive));
    } else if (source.starts_with("docker://")) {
      from_registry(source);
    } else {
      ImageExporter exporter(source, architecture());
      auto copy = unpacked_copy(exporter.archive());
      exporter.finish();
      from_archive(std::move(copy));
    }
    return std::move(image_);
  }

 private:
  using Finder = std::function<std::optional<FileRange>(const Path&)>;

  std::string architecture() const { return options_.architecture.empty() ? kOwnArchitecture : options_.architecture; }

  void from_registry(const std::string& source) {
    const ScratchFolder folder(scratch_);
    if (const auto complaint = run_client(pull_command(source, architecture(), "dir:" + folder.path()), Fd());
        !complaint.empty())
      throw BadInput(complaint, "check the image's name, and that skopeo is installed and logged in");
    from_folder(Root(folder.path()));
    image_.manifest.tags = {cut(source, "//").second};
  }

  void from_folder(Root root) {
    if (!is_layout(root)) {
      describe_bare_root();
      image_.folder = std::move(root);
      return;
    }
    const auto document = [&](const Path& path) { return root.read(path, kMaxDocumentBytes); };
    assemble(document, [&](const Path& path) {
      const auto& file = image_.files.emplace_back(root.open_regular(path));
      return file ? std::optional(FileRange::whole(file)) : std::nullopt;
    });
  }

  Fd unpacked_copy(const Fd& file) {
    Fd copy = scratch_file(scratch_);
    uint64_t stored = 0, unpacked = 0;
    const auto packed = file_stream(file, [&](size_t bytes) {
      stored += bytes;
      if (options_.on_progress) options_.on_progress(stored, 0);
    });
    image_.outer_compression = compression_of(*packed);
    const auto plain = decompressed(*packed);
    Tap(plain ? *plain : *packed, [&](std::string_view bytes) {
      check_unpacked(unpacked += bytes.size(), stored, options_);
      copy.write_all(bytes, scratch_name(scratch_));
    }).drain();
    return copy;
  }

  void from_archive(Fd file) {
    if (!S_ISREG(file.status().st_mode) || decompressed(*range_stream(FileRange::whole(file))))
      file = unpacked_copy(file);
    const auto whole = FileRange::whole(image_.files.emplace_back(std::move(file)));
    std::map<Path, FileRange> members;
    std::map<Path, Path> links;
    bool is_root = false;
    const bool has_end_mark = read_tar(*range_stream(whole), [&](const TarEntry& entry, Slice&) {
      using enum TarEntry::Kind;
      is_root = is_root || is_root_member(entry.path);
      if (is_root) return;
      if (entry.kind == kFile) members[entry.path] = {whole.fd, entry.offset, entry.size};
      if (entry.kind == kSymlink) links[entry.path] = normalized(under(parent_of(entry.path), entry.link));
      if (entry.kind == kHardLink) links[entry.path] = normalized(entry.link);
      if (members.size() + links.size() > kMaxArchiveMembers)
        throw BadInput(concat("it passes the limit of ", kMaxArchiveMembers, " members"), "save one image alone");
    });
    if (!has_end_mark) throw BadInput("it is empty or cut short");
    if (is_root) {
      describe_bare_root();
      return image_.layers.push_back({whole});
    }
    const Finder find = [&](const Path& path) {
      const auto found = members.find(links.contains(path) ? links.at(path) : path);
      return found == members.end() ? std::nullopt : std::optional(found->second);
    };
    const auto document = [&](const Path& path) {
      const auto range = find(path);
      return range && range->size <= kMaxDocumentBytes ? std::optional((*range)(0, range->size)) : std::nullopt;
    };
    assemble(document, find);
  }

  void describe_bare_root() { image_.manifest.config = {{"architecture", architecture()}, {"os", "linux"}}; }

  void assemble(const std::function<std::optional<std::string>(const Path&)>& document, const Finder& find) {
    // Docker's own list, where an archive has both, lacks the manifest's digest.
    const bool has_index =
        !at(parse_json(document("/index.json").value_or("{}"), "/index.json"), {"manifests"}).empty();
    auto& manifest = image_.manifest = read_manifest(
        [&](const Path& path) { return has_index && path == "/manifest.json" ? std::nullopt : document(path); },
        options_);
    const auto diff_ids = strings_at(manifest.config, {"rootfs", "diff_ids"});
    if (diff_ids.size() != manifest.layers.size())
      throw BadInput(concat("its config has ", diff_ids.size(), " layers, and its manifest ", manifest.layers.size()));
    for (const auto& path : manifest.layers) {
      const auto blob = find(path);
      if (!blob) throw BadInput(concat("its layer ", quote(path), " is missing"));
      image_.layers.push_back({*blob, digest_in_path(path), diff_ids[image_.layers.size()],
                               at(manifest.descriptors[path], {"annotations"})});
    }
  }

  const ImageOptions& options_;
  const Path& scratch_;
  StoredImage image_;
};

}  // namespace

StoredImage open_image(const std::string& source, const ImageOptions& options, const Path& scratch) {
  return ImageOpener(options, scratch).open(source);
}

}  // namespace davit
