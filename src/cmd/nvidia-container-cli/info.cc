#include "cmd/nvidia-container-cli/commands.h"
#include "host/discover.h"
#include "host/gpus.h"

namespace davit {
namespace {

std::string format(const Strings& labels, const std::vector<Strings>& rows, bool csv) {
  auto text = csv ? join(labels, ",") + "\n" : "";
  for (const auto& row : rows) {
    if (csv) text += join(row, ",") + "\n";
    if (!csv && &row != rows.data()) text += "\n";
    for (size_t i = 0; i < labels.size() && !csv; ++i) {
      text += concat(labels[i], ":", std::string(15 - labels[i].size(), ' '), row[i], "\n");
    }
  }
  return text;
}

int info(const Arguments& arguments) {
  const auto host = discover(cli_settings(arguments), Freshness::kCached);
  std::vector<Strings> gpus;
  gpus.reserve(host.gpus.size());
  for (const auto& gpu : host.gpus) {
    gpus.push_back({concat(gpu.index), concat(gpu.minor.value_or(0)), gpu.name, std::string(brand_name(gpu.brand)),
                    gpu.uuid, gpu.pci_bus_id.size() == 12 ? "0000" + gpu.pci_bus_id : gpu.pci_bus_id,
                    gpu.compute_capability.value_or("")});
  }
  const bool csv = arguments.is_on("csv");
  print(format({"NVRM version", "CUDA version"}, {{host.driver.version, host.driver.cuda_version.value_or("")}}, csv) +
        "\n" +
        format({"Device Index", "Device Minor", "Model", "Brand", "GPU UUID", "Bus Location", "Architecture"}, gpus,
               csv));
  return 0;
}

}  // namespace

Command cli_info_command() { return {"info", "report the driver and its GPUs", {{"csv", "", "print CSV"}}, info}; }

}  // namespace davit
