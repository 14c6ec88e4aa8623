#include "tool/board_files.h"

#include "tool/tree.h"

namespace davit::sim {

void write_board_files(const State& state, const Gpu& gpu, const Path& folder) {
  const Tree tree{state.root};
  const auto& board = gpu.board;
  if (board.pci_class) tree.write(folder + "/class", concat("0x", hex(board.pci_class, 6), "\n"));
  tree.write(folder + "/max_link_width", concat(board.pcie_max_lanes, "\n"));
  const auto of_slot = parent_of(folder) + "/max_link_width";
  remove_all(tree.path(of_slot));
  if (board.slot_lanes) tree.write(of_slot, concat(board.slot_lanes, "\n"));
  tree.write(folder + "/power/control", board.can_sleep ? "auto\n" : "on\n");
  write_power_state(state, gpu);
  if (!board.can_sleep || gpu.binding != Binding::kNvidia || state.loaded == Modules::kNone) return;
  tree.write(concat("proc/driver/nvidia/gpus/", gpu.bus_id, "/power"),
             "Runtime D3 status:          Enabled (fine-grained)\n");
}

void write_power_state(const State& state, const Gpu& gpu) {
  Tree{state.root}.write(concat("sys/bus/pci/devices/", gpu.bus_id, "/power/runtime_status"),
                         gpu.board.is_asleep ? "suspended\n" : "active\n");
}

}  // namespace davit::sim
