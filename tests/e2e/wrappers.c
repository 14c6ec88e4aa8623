// wrappers LIBRARY ADDRESS SIZE: loads the library, and counts the wrappers in its section .nvFatBinSegment, which has
// that address and size. Fails unless each leads to a fat binary whose entries fill it exactly.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct Header {
  uint32_t magic;
  uint16_t version, header_bytes;
  uint64_t body_bytes;
};

struct Entry {
  uint32_t kind, header_bytes;
  uint64_t payload_bytes;
};

struct Wrapper {
  uint32_t magic, version;
  const struct Header* fatbin;
  const void* prelinked;
};

static int is_whole(const struct Header* header) {
  if (header->magic != 0xba55ed50) return 0;
  uint64_t at = 0;
  while (at < header->body_bytes) {
    const struct Entry* entry = (const struct Entry*)((const char*)header + header->header_bytes + at);
    if (entry->header_bytes < 64) return 0;
    at += entry->header_bytes + entry->payload_bytes;
  }
  return at == header->body_bytes;
}

int main(int count, char** words) {
  void* library = count == 4 ? dlopen(words[1], RTLD_LAZY) : NULL;
  struct link_map* map = NULL;
  if (!library || dlinfo(library, RTLD_DI_LINKMAP, (void*)&map) != 0) return puts(count == 4 ? dlerror() : "usage"), 2;
  const struct Wrapper* wrappers = (const struct Wrapper*)(map->l_addr + strtoul(words[2], NULL, 16));
  const size_t total = strtoul(words[3], NULL, 16) / sizeof *wrappers;
  for (size_t i = 0; i < total; ++i) {
    if (wrappers[i].magic != 0x466243b1 || !is_whole(wrappers[i].fatbin)) return printf("wrapper %zu is wrong\n", i), 1;
  }
  printf("%zu\n", total);
  return 0;
}
