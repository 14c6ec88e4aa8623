#include "base/file.h"
#include "cmd/nvidia-ctk/commands.h"
#include "engines/nvidia_config_edit.h"
#include "host/nvidia_config.h"

namespace davit {
namespace {

int emit(const std::string& text, const Path& output) {
  if (output.empty()) {
    print(text);
  } else {
    write_file(output, text);
  }
  return 0;
}

int configure(const Arguments& arguments) {
  if (arguments.is_on("in-place") && arguments.has("output"))
    throw BadInput("--in-place and --output exclude each other", "give one");
  const auto path = arguments.value("config-file", nvidia_config_path());
  const auto config = edit_nvidia_config(read_file(path, kMiB).value_or(stock_nvidia_config()), path,
                                         arguments.values("set"), arguments.value("set-list-separator", ":") + ",");
  return emit(config, arguments.is_on("in-place") ? path : arguments.value("output"));
}

}  // namespace

Command ctk_config_command() {
  const Flag output{"output,o", "FILE", "where to write it; standard output if absent"};
  return {"config",
          "show or change NVIDIA's config file",
          {{"config-file,config,c", "FILE", "the file to read"},
           {"set", "KEY[=VALUE]", "set a dotted key; a switch needs no value"},
           {"set-list-separator", "TEXT", "what separates the items of a list"},
           {"in-place,i", "", "write the file back"},
           output},
          configure,
          {{.name = "default",
            .summary = "show the stock file",
            .flags = {output},
            .run = [](const Arguments& arguments) { return emit(stock_nvidia_config(), arguments.value("output")); },
            .aliases = {"create-default", "generate-default"}}}};
}

}  // namespace davit
