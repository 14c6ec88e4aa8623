#pragma once

#include <absl/synchronization/mutex.h>
#include <grpc/grpc.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>

#include <mutex>

#include "base/path.h"

namespace davit {

/// Never undone: gRPC would otherwise stop and start its threads at each kubelet restart.
inline void start_grpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    // Debian builds Abseil with this debugging aid on, and it makes every lock update a graph.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc_init();
  });
}

/// A fresh connection. A shared one would remember the last failure at this path, and wait before trying again.
inline std::shared_ptr<grpc::Channel> channel_to(const Path& socket) {
  start_grpc();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  arguments.SetMaxReceiveMessageSize(16 << 20);  // the list of a large node's pods can pass gRPC's own 4 MiB
  return grpc::CreateCustomChannel("unix:" + socket, grpc::InsecureChannelCredentials(), arguments);
}

/// The context of a call that may take five seconds.
struct BriefCall : grpc::ClientContext {
  BriefCall() { set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(5)); }
};

}  // namespace davit
