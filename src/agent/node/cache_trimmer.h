#pragma once

#include <future>

#include "agent/context.h"
#include "base/logger.h"
#include "compile_cache/store.h"

namespace davit {

/// Keeps the compile caches within their limit while containers write them.
class CacheTrimmer : public Reconciler {
 public:
  Requeue reconcile(const Context& context) override {
    if (work_.valid() && work_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return {};
    if (work_.valid()) work_.get();
    if (!context.settings.compile_cache) return {};
    // On a thread, as a tenant decides how long measuring takes.
    work_ = std::async(std::launch::async, [store = CacheStore(context.settings.compile_cache_folder(),
                                                               context.settings.compile_cache_mib * kMiB)] {
      for (const auto& cache : store.trim())
        log_info(
            concat("cleared the compile cache of ", cache.key.repository, " (", cache.key.scope, ") to make room"));
    });
    return {};
  }

 private:
  std::future<void> work_;
};

}  // namespace davit
