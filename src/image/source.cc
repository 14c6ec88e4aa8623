#include "image/source.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

namespace davit {
namespace {

bool looks_like_path(const std::string& source) {
  return source.starts_with('/') || source.starts_with('.') || has_substring(name_of(source), ".tar") ||
         source.ends_with(".tgz") || source.ends_with('/');
}

}  // namespace

ImageSource ImageSource::open(std::string source) {
  if (source == "-") return {{}, Fd(::dup(STDIN_FILENO))};
  const auto [transport, rest] = cut(source, ":");
  const bool names_file =
      !exists(source) && contains(Strings{"oci", "oci-archive", "docker-archive", "dir"}, transport);
  if (names_file) source = rest;
  if (is_folder(source)) return {source, Fd()};
  if (!names_file && !exists(source) && !looks_like_path(source)) return {{}, Fd()};
  auto file = Fd::open(source, O_RDONLY);
  if (!file) throw BadInput(std::strerror(errno), "check the path, and that you may read it");
  return {{}, std::move(file)};
}

bool is_layout(const Root& folder) {
  if (folder.list("/").empty()) throw BadInput("the folder is empty or cannot be read", "check the path");
  return folder.find("/oci-layout") || folder.find("/blobs/sha256") ||
         (folder.find("/manifest.json") && !folder.find("/usr") && !folder.find("/bin"));
}

bool is_root_member(const Path& path) {
  constexpr std::string_view kFolders[] = {"/bin", "/etc", "/lib", "/opt", "/usr"};
  return std::ranges::any_of(kFolders, [&](auto folder) { return is_within(path, folder); });
}

void check_unpacked(uint64_t unpacked, uint64_t stored, const ImageOptions& options) {
  if (unpacked <= options.spare_unpacked_mib * kMiB + stored * ImageOptions::kMaxUnpackRatio) return;
  throw BadInput(concat("it unpacks past the limit of ", ImageOptions::kMaxUnpackRatio, " times its size and ",
                        options.spare_unpacked_mib, " MiB more"),
                 "take any huge empty file out of it, such as /var/log/lastlog");
}

BadInput unreadable_image(const std::string& source, const Error& error) {
  return BadInput(concat("cannot read the image ", source, ": ", error.what()),
                  error.remedy().empty() ? "pull, save or copy it again" : error.remedy());
}

}  // namespace davit
