#include "slim/layer_rewriter.h"

#include <unistd.h>

#include "formats/tar.h"

namespace davit {

void rewrite_layer(Stream& tar, Pruner& pruner, const Fd& spool, const std::string& spool_name, const Sink& sink) {
  bool is_spooling = false;
  Tap tap(tar, [&](std::string_view bytes) { is_spooling ? spool.write_all(bytes, spool_name) : sink(bytes); });
  read_tar(tap, [&](const TarEntry& entry, Slice& content) {
    if (entry.is_sparse && has_substring(name_of(entry.path), ".so"))
      pruner.leave(entry.path, 0, "it is stored as a sparse file");
    if (!may_hold_kernels(content.peek(8))) return;
    ::lseek(spool.get(), 0, SEEK_SET);
    is_spooling = true;
    content.drain();
    is_spooling = false;
    const FileRange file{spool.get(), 0, entry.size};
    write_pruned(file, pruner.examine(entry.path, file), sink);
  });
  tap.drain();
}

}  // namespace davit
