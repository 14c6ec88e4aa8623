#pragma once

// Files of the host, by name. Anything in an image goes through Root instead.

#include <chrono>
#include <functional>

#include "base/fd.h"
#include "base/text.h"

namespace davit {

constexpr size_t kMiB = size_t{1} << 20;

/// The content, or nothing if there is no such file. Any other failure is BadInput.
std::optional<std::string> read_file(const Path& path, size_t limit = 4 * kMiB);

/// The trimmed content of a small file in /proc or /sys; empty if it cannot be read.
std::string read_value(const Path& path);

enum class Durability { kSynced, kUnsynced };

/// Replaces `path` whole or not at all, making its folders. An existing file keeps its mode and owner, and a link to
/// it stays a link.
void write_file(const Path& path, std::string_view content, Durability durability = Durability::kSynced);

/// The same for a content that `write` gives to the open file.
void write_file(const Path& path, const std::function<void(const Fd&)>& write,
                Durability durability = Durability::kSynced);

std::optional<struct stat> status_of(const Path& path);
bool exists(const Path& path);
bool is_folder(const Path& path);

/// The names in a folder, sorted; none if it cannot be read.
Strings list_folder(const Path& path);
std::optional<Path> read_link(const Path& path);
std::optional<Path> real_path(const Path& path);

/// `path` from the working directory, normalized.
Path absolute(const Path& path);

/// Makes the folder and its parents, open to all to read whatever the umask.
void make_folders(const Path& path);

/// Removes a file, or a folder with its content. It is fine if there is none.
void remove_all(const Path& path);

/// An exclusive lock that ends with the descriptor or the process; false if it could not be had in time.
Fd lock_file(const Path& path, std::chrono::milliseconds timeout);

}  // namespace davit
