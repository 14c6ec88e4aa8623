#pragma once

// The bytes of streams, archives and GPU code, for tests.

#include "formats/bytes.h"
#include "formats/fatbin.h"

namespace davit {

/// Gives `piece` bytes at a time, so that headers lie across the ends of pieces.
inline std::unique_ptr<Stream> stream_of(std::string bytes, size_t piece = 7) {
  return buffered([bytes = std::move(bytes), piece, done = size_t{0}](char* to, size_t room) mutable {
    const auto count = bytes.copy(to, std::min(room, piece), done);
    done += count;
    return count;
  });
}

inline std::string tar_entry(const std::string& name, const std::string& content = "", char type = '0',
                             const std::string& link = "") {
  std::string header(512, '\0');
  header.replace(0, name.size(), name).replace(157, link.size(), link).replace(148, 8, 8, ' ');
  header[156] = type;
  std::to_chars(&header[124], &header[135], content.size(), 8);
  unsigned sum = 0;
  for (const unsigned char byte : header) sum += byte;
  std::to_chars(&header[148], &header[155], sum, 8);
  return header + content + std::string(-content.size() % 512, '\0');
}

inline std::string fatbin_of(const GpuCodes& codes) {
  std::string body;
  for (const auto& code : codes) {
    const uint64_t flags = code.variant == 'a' ? 0x100000 : code.variant == 'f' ? 0x200000 : 0;
    store(body,
          std::array<uint32_t, 8>{code.is_ptx ? 1U : 2U, 64, 8, 0, 0, 0, code.isa / 10 << 16 | code.isa % 10, code.sm});
    store(body, std::array<uint64_t, 5>{0, flags});
  }
  std::string bytes;
  store(bytes, std::array<uint64_t, 2>{0x00100001ba55ed50, body.size()});
  return bytes + body;
}

}  // namespace davit
