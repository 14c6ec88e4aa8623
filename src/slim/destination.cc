#include "slim/destination.h"

#include <unistd.h>

#include "base/error.h"
#include "image/exporter.h"
#include "image/image.h"
#include "slim/scratch.h"

namespace davit {
namespace {

Strings loader_for(const std::string& engine, const std::string& output) {
  if (output.starts_with("docker://")) return {"skopeo", "copy", "--quiet"};
  if (engine != "containerd") return engine.empty() ? Strings() : Strings{engine, "load"};
  return {"ctr", "images", "import", "-"};
}

/// The name or the path, with no prefix.
std::string bare(const std::string& reference) {
  const auto [prefix, rest] = cut(reference, ":");
  if (reference.starts_with("docker://")) return rest.substr(2);
  return contains(Strings{"oci", "oci-archive", "docker-archive", "dir"}, prefix) && !exists(reference)
             ? rest
             : engine_and_name(reference).second;
}

}  // namespace

bool is_image_name(const std::string& name) {
  const auto colon = name.rfind(':');
  const auto repository = name.substr(0, colon);
  const auto tag = name.substr(colon + 1);
  const auto is_word = [](const std::string& text, std::string_view marks) {
    return !text.empty() && std::isalnum(text[0]) &&
           std::ranges::all_of(text, [&](unsigned char c) { return std::isalnum(c) || contains(marks, c); });
  };
  return colon != name.npos && is_word(repository, "._-/:") && repository == lower(repository) &&
         repository.size() < 256 && is_word(tag, "._-") && tag.size() <= 128;
}

Path Destination::default_scratch() { return environment("TMPDIR").empty() ? "/var/tmp" : environment("TMPDIR"); }

Destination::Destination(std::string output, const std::string& source)
    : output_(std::move(output)), loader_(loader_for(engine_and_name(output_).first, output_)) {
  const auto refuse = [&](std::string_view why, const char* remedy) {
    throw BadInput(concat("the output ", quote(output_), why), remedy);
  };
  constexpr const char* kKeepOriginal =
      "choose another, as GPUs that are not among the targets still need the original";
  if (!loader_.empty()) {
    name_ = full_reference(bare(output_));
    if (!is_image_name(name_) || bare(output_).starts_with('-'))
      refuse(" is no image's name", "give one such as docker:app:1-h100");
    if (name_ == full_reference(bare(source))) refuse(" is the source's own name", kKeepOriginal);
    if (!find_program(loader_[0]))
      refuse(concat(" needs ", loader_[0], ", which is not installed"), "install it, or write a file");
    return;
  }
  if (output_.starts_with("oci-archive:")) output_ = bare(output_);
  const auto old = status_of(output_);
  if (output_ == "-" || output_.ends_with('/') || (old && !S_ISREG(old->st_mode)))
    refuse(" is no regular file", "name one, such as slim.tar");
  const auto folder = real_path(scratch());
  if (!folder)
    refuse(" is in a folder that does not exist", "make the folder; an engine's image is written as docker:NAME");
  const auto input = source == "-" ? real_path("/dev/stdin") : real_path(bare(source));
  if (input && is_within(real_path(output_).value_or(under(folder.value_or(""), name_of(output_))), *input))
    refuse(" is the source, or lies in it", kKeepOriginal);
}

void Destination::deliver(const std::function<void(const Fd&, const std::string&)>& write) const {
  if (loader_.empty()) return write_file(output_, [&](const Fd& file) { write(file, output_); });
  std::string complaint;
  if (output_.starts_with("docker://")) {
    const ScratchFolder folder(scratch());  // skopeo reads no pipe
    const auto path = under(folder.path(), "image.tar");
    write_file(
        path, [&](const Fd& file) { write(file, scratch_name(scratch())); }, Durability::kUnsynced);
    complaint = run_client(loader_ + Strings{"oci-archive:" + path, output_}, Fd());
  } else {
    const Fd archive = scratch_file(scratch());
    write(archive, scratch_name(scratch()));
    ::lseek(archive.get(), 0, SEEK_SET);
    complaint = run_client(loader_, archive);
  }
  if (!complaint.empty())
    throw Error(concat("cannot write ", output_, ": ", complaint), "check that you may write there, or write a file");
}

}  // namespace davit
