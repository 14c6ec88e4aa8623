#pragma once

#include "base/path.h"
#include "base/text.h"

namespace davit {

/// What a call to an OCI runtime says, as far as davit cares.
struct RuntimeCall {
  std::string command;
  Path bundle = ".";
  Path config;  ///< the file that crun is to read in place of the bundle's config.json
  std::string container;
  Path log_file;
  bool json_log = false;

  bool makes_container() const { return takes_bundle() && !container.empty(); }
  bool takes_bundle() const { return command == "create" || command == "run" || command == "restore"; }
};

/// `words` are runc's arguments, after the program's name.
RuntimeCall parse_runtime_call(const Strings& words);

}  // namespace davit
