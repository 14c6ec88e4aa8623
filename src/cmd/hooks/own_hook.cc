#include "cmd/hooks/commands.h"
#include "inject/hook.h"

namespace davit {

std::optional<int> run_own_hook(const Strings& words) {
  if (words.empty() || (words[0] != kHookCommand && words[0] != kOpenNodesCommand)) return std::nullopt;
  return dispatch(words[0] == kHookCommand ? prepare_root_command() : open_nodes_command(),
                  {words.begin() + 1, words.end()});
}

}  // namespace davit
