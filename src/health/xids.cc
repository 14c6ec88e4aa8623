// After the immediate action in NVIDIA's Xid catalogue. docs/health.md gives the reason for each departure.

#include "health/xids.h"

namespace davit {
namespace {

struct XidGroup {
  std::string_view numbers;
  Action action;
  std::string_view meaning;
  std::string_view advice = {};
};

constexpr XidGroup kXidGroups[] = {
    // The catalogue says to restart the application.
    {"8", Action::kIgnore, "an application's work stalled"},
    {"11", Action::kIgnore, "an application sent invalid commands"},
    {"13", Action::kIgnore, "an application raised an engine exception"},
    {"25", Action::kIgnore, "an application sent illegal commands"},
    {"31", Action::kIgnore, "an application had a page fault"},
    {"32", Action::kIgnore, "an application's command stream was corrupt"},
    {"39 40 41 70 71 72 75 76 77 85 126 127 128 129 130 131 132 133 134 135", Action::kIgnore,
     "an application's copy failed"},
    {"60", Action::kIgnore, "an application's video processing failed"},
    {"68 83 84 88 89 96 97 98", Action::kIgnore, "an application's video decoding failed"},
    {"69", Action::kIgnore, "an application raised a class error"},
    {"80", Action::kIgnore, "an application's commands arrived corrupt"},
    {"82 99 100 101 102 103 104 105", Action::kIgnore, "an application's JPEG decoding failed"},
    {"86 139", Action::kIgnore, "an application's optical flow failed"},
    {"94", Action::kIgnore, "a memory error that was contained to one application"},

    // The catalogue says to ignore them, or they only accompany another Xid.
    {"14 106 107 108", Action::kIgnore, "a test message"},
    {"37 38", Action::kIgnore, "a firmware error that the driver handles"},
    {"43", Action::kIgnore, "an application's channel was stopped"},
    {"44", Action::kIgnore, "the graphics engine faulted in a context switch"},
    {"45", Action::kIgnore, "work was cleaned up after another error or a kill"},
    {"63", Action::kIgnore, "a row's remapping or a page's retirement was queued"},
    {"66 67", Action::kIgnore, "the driver made an illegal access"},
    {"92", Action::kIgnore, "many single-bit memory errors"},
    {"93", Action::kIgnore, "the InfoROM is written too often"},
    {"121", Action::kIgnore, "a corrected error on the link to the CPU"},
    {"137", Action::kIgnore, "an application made an illegal access over NVLink"},
    {"141", Action::kIgnore, "an error on CUDA's fast path"},
    {"152 153", Action::kIgnore, "an error of the deep learning accelerator"},
    {"154", Action::kIgnore, "the driver's recovery action has changed"},
    {"157", Action::kIgnore, "a TPC could not be retired"},
    {"160", Action::kIgnore, "a memory channel's retirement was queued"},
    {"161", Action::kIgnore, "a memory channel could not be retired"},
    {"162", Action::kIgnore, "power smoothing works again"},
    {"171 172", Action::kIgnore, "the details of an Xid 48"},

    {"46", Action::kReset, "the GPU stopped processing"},
    {"48", Action::kReset, "a double-bit memory error"},
    {"62", Action::kReset, "an internal controller halted"},
    {"64", Action::kReset, "a row's remapping or a page's retirement failed"},
    {"74", Action::kReset, "an NVLink error"},
    {"95", Action::kReset, "an uncontained memory error"},
    {"110", Action::kReset, "a security fault"},
    {"119", Action::kReset, "the GSP firmware timed out"},
    {"120", Action::kReset, "the GSP firmware failed"},
    {"136", Action::kReset, "an NVLink failed to train"},
    {"140", Action::kReset, "an unrecovered memory error"},
    {"143", Action::kReset, "the GPU failed to initialise"},
    {"155", Action::kReset, "an NVLink software error"},
    {"156", Action::kReset, "a TPC's retirement was queued"},
    {"158", Action::kReset, "a fatal timeout"},

    {"79", Action::kReboot, "the GPU has fallen off the bus"},
    {"151", Action::kReboot, "the keys of confidential computing could not be rotated"},
    {"54", Action::kPerson, "the board's auxiliary power is not connected",
     "check its power cables, then run: davit health clear"},

    {"78", Action::kDegraded, "a vGPU did not start", "give the guest a driver that suits the host's"},
    {"109", Action::kDegraded, "a context switch timed out"},
    {"144 145 146 147 148 149 150", Action::kDegraded, "an NVLink error"},
    {"159", Action::kDegraded, "an error on the coherent link to the CPU"},
};

}  // namespace

std::span<const SignalRule> xid_rules() {
  static const struct Table {
    Table() {
      for (const auto& group : kXidGroups) {
        for (const auto& number : split(group.numbers, " "))
          names[parse_number(number).value_or(0)] = {"xid-" + number, &group};
      }
      for (const auto& [number, entry] : names) {
        const auto& [name, group] = entry;
        rules.push_back({name, group->action, SignalRule::Course::kEvent, group->meaning, group->advice});
      }
    }
    std::map<int, std::pair<std::string, const XidGroup*>> names;  ///< which the rules point into
    std::vector<SignalRule> rules;
  } kTable;
  return kTable.rules;
}

}  // namespace davit
