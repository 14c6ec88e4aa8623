#include "formats/tar.h"

#include <numeric>

#include "base/error.h"

namespace davit {
namespace {

constexpr size_t kBlockBytes = 512;
constexpr size_t kMaxTarPathBytes = 4096;

BadInput bad_header() { return BadInput("it is no tar archive, or has a damaged header"); }

std::string_view up_to_nul(std::string_view field) { return field.substr(0, field.find('\0')); }

/// Octal, or big-endian after a mark for sizes of 8 GiB and more.
uint64_t tar_number(std::string_view field) {
  if (field[0] == '\x80') {
    uint64_t value = 0;
    for (const unsigned char byte : field.substr(1)) value = value << 8 | byte;
    return value;
  }
  const auto digits = trim(up_to_nul(field));
  const auto value = digits.empty() ? 0 : parse_number<uint64_t>(digits, 8);
  if (!value) throw bad_header();
  return *value;
}

uint64_t byte_sum(std::string_view bytes) {
  return std::accumulate(bytes.begin(), bytes.end(), 0U, [](unsigned sum, unsigned char byte) { return sum + byte; });
}

/// What earlier headers say of the next entry.
struct Overrides {
  std::optional<std::string> path;
  std::optional<std::string> link;
  std::optional<uint64_t> size;

  /// Each record is `LENGTH key=value\n`.
  void add_pax(std::string_view records) {
    while (!records.empty()) {
      const auto space = records.find(' ');
      const auto length = parse_number<size_t>(records.substr(0, space)).value_or(0);
      if (space >= length || length < space + 2 || length > records.size()) throw bad_header();
      auto [key, value] = cut(records.substr(space + 1, length - space - 2), "=");
      if (key == "size") size = parse_number<uint64_t>(value);
      if (key == "path" || key == "GNU.sparse.name") path = value;
      if (key == "linkpath") link = value;
      records.remove_prefix(length);
    }
  }
};

TarEntry::Kind kind_of_type(char type) {
  using enum TarEntry::Kind;
  if (type == '0' || type == '\0' || type == '7' || type == 'S') return kFile;
  return type == '1' ? kHardLink : type == '2' ? kSymlink : type == '5' || type == 'D' ? kFolder : kOther;
}

TarEntry entry_of(std::string_view header, const Overrides& overrides) {
  std::string name(up_to_nul(header.substr(0, 100)));
  // GNU's format keeps other things where ustar has the first part of a long name.
  if (up_to_nul(header.substr(257, 8)) == "ustar") name = concat(up_to_nul(header.substr(345, 155)), "/", name);
  name = overrides.path.value_or(name);
  TarEntry entry{kind_of_type(header[156]), normalized(name),
                 overrides.link.value_or(std::string(up_to_nul(header.substr(157, 100))))};
  if (std::max(name.size(), entry.link.size()) > kMaxTarPathBytes) {
    throw BadInput(concat("the path ", quote(name), " passes the limit of ", kMaxTarPathBytes, " bytes"));
  }
  // `tar -g` lists a folder's names as its content.
  if (entry.kind == TarEntry::Kind::kFile || header[156] == 'D')
    entry.size = overrides.size.value_or(tar_number(header.substr(124, 12)));
  return entry;
}

}  // namespace

bool read_tar(Stream& archive, const std::function<void(const TarEntry&, Slice&)>& visit) {
  Overrides overrides;
  while (!archive.peek(1).empty()) {
    if (archive.peek(kBlockBytes).size() < kBlockBytes) throw BadInput("it is cut short, or is no tar archive");
    const auto block = archive.take(kBlockBytes);
    const std::string_view header = block;
    const auto sum = byte_sum(header);
    if (sum == 0) return true;
    const auto stated = header.substr(148, 8);
    if (tar_number(stated) != sum - byte_sum(stated) + 8UL * ' ') throw bad_header();

    const char type = header[156];
    uint64_t size = 0;
    if (has_substring("xgLK", {&type, 1})) {
      size = tar_number(header.substr(124, 12));
      if (size > kMiB) throw BadInput("a tar header passes the limit of 1 MiB");
      const auto text = archive.take(size);
      if (type == 'x') overrides.add_pax(text);
      if (type == 'L') overrides.path = up_to_nul(text);
      if (type == 'K') overrides.link = up_to_nul(text);
    } else {
      for (bool more_holes = type == 'S' && header[482]; more_holes;) more_holes = archive.take(kBlockBytes)[504];
      const auto entry = entry_of(header, std::exchange(overrides, {}));
      size = entry.size;
      Slice content(archive, size);
      visit(entry, content);
      content.drain();
    }
    if (!archive.peek(1).empty()) archive.skip(-size % kBlockBytes);
  }
  return false;
}

}  // namespace davit
