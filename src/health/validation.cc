#include "health/validation.h"

#include <future>

#include "base/process.h"
#include "health/cuda_child.h"
#include "health/verdict.h"
#include "host/processes.h"
#include "host/programs.h"
#include "plan/placement.h"
#include "plan/select.h"
#include "sharing/mig_trial.h"

namespace davit {
namespace {

using std::chrono::milliseconds;

/// Of the siblings' median. Half the lanes fall below it, and the far socket's memory does not.
constexpr int64_t kLeastPercent = 60;
constexpr size_t kMostReferences = 2;
/// CUDA lets a GPU have that many peers at once.
constexpr size_t kPeersAtOnce = 8;

/// A GPU, or a MIG device of one.
struct Subject {
  Selected device;
  bool is_reference = false;  ///< only there to be compared with
  Json figures = Json::object();
  std::string failure = {};
  /// Its best speeds, by the kind of path. Those of one kind should be alike.
  std::map<std::pair<std::string, std::string>, int64_t> speeds = {};

  std::string model() const { return device.gpu->name + (device.mig ? device.mig->profile : ""); }
  void note_speed(const std::string& path, const std::string& kind, int64_t speed) {
    auto& best = speeds[{path, model() + kind}];
    best = std::max(best, speed);
  }
};

std::string gigabytes_a_second(int64_t megabytes) {
  return concat(megabytes / 1000, ".", megabytes % 1000 / 100, " GB/s");
}

class Trial {
 public:
  Trial(const Host& host, const Settings& settings, const std::function<void(const std::string&)>& progress)
      : host_(host), settings_(settings), progress_(progress), cuda_(find_cuda(host.driver)) {}

  void add(const Gpu& gpu) {
    for (const auto& mig : gpu.mig_devices) subjects.push_back({{&gpu, &mig}});
    if (gpu.mig_enabled != true || !gpu.problem.empty()) subjects.push_back({{&gpu}});
  }

  /// The nearest idle ones, as their links matter most.
  void add_references() {
    const auto verdicts = read_health(settings_).verdicts;
    std::vector<std::pair<int, const Gpu*>> candidates;
    for (const auto& gpu : host_.gpus) {
      int nearness = -1;
      for (const auto& subject : subjects) {
        if (subject.model() == gpu.name) nearness = std::max(nearness, closeness(gpu, *subject.device.gpu));
      }
      const bool is_tested = std::ranges::any_of(subjects, [&](const Subject& one) { return one.device.gpu == &gpu; });
      if (nearness >= 0 && !is_tested && gpu.problem.empty() && gpu.mig_enabled != true &&
          std::ranges::count(verdicts, gpu.uuid, &Verdict::gpu) == 0)
        candidates.emplace_back(-nearness, &gpu);
    }
    std::ranges::sort(candidates);
    for (size_t added = 0; const auto& [nearness, gpu] : candidates) {
      if (added == kMostReferences) break;
      const auto activity = read_activity(host_, {gpu->uuid}, settings_).at(0);
      if (!activity.processes.empty() || activity.compute_mode != 0) continue;
      subjects.push_back({{gpu}, true});
      ++added;
    }
  }

  /// All at once, which also loads the power supply and the cooling.
  void load_all(milliseconds time) {
    // Compute instances of one GPU instance share its memory, so they take turns.
    std::map<std::pair<const Gpu*, int>, std::vector<Subject*>> by_memory;
    for (auto& subject : subjects) {
      if (!subject.device.gpu->problem.empty()) subject.failure = subject.device.gpu->problem;
      if (cuda_.path.empty()) subject.failure = "the driver's libcuda is not installed";
      if (subject.is_reference || !subject.failure.empty()) continue;
      by_memory[{subject.device.gpu, subject.device.mig ? subject.device.mig->gpu_instance : -1}].push_back(&subject);
    }
    std::vector<std::future<void>> runs;
    runs.reserve(by_memory.size());
    for (const auto& entry : by_memory) {
      runs.push_back(std::async(std::launch::async, [this, &sharers = entry.second, time] {
        const auto each = time / std::ssize(sharers);
        for (auto* one : sharers)
          exercise({one}, "work", each.count(), 2 * time, [&](const Json& line) { one->figures.update(line); });
      }));
    }
    for (auto& one : runs) one.get();
  }

  /// One at a time, as GPUs share their way to the host.
  void copy_with_host(int64_t mib) {
    for (auto& subject : subjects) {
      if (!subject.failure.empty()) continue;
      exercise({&subject}, "host", mib, {}, [&](const Json& line) {
        subject.figures.update(line);
        subject.note_speed("from the host", "", number_at(line, {"to_gpu_mb_per_s"}).value_or(0));
        subject.note_speed("to the host", "", number_at(line, {"from_gpu_mb_per_s"}).value_or(0));
      });
    }
  }

  void copy_between_peers(int64_t mib) {
    std::map<std::string, std::vector<std::vector<Subject*>>> by_model;
    for (auto& subject : subjects) {
      if (!subject.failure.empty() || subject.device.mig) continue;
      auto& groups = by_model[subject.model()];
      if (groups.empty() || groups.back().size() == kPeersAtOnce) groups.emplace_back();
      groups.back().push_back(&subject);
    }
    for (const auto& [model, groups] : by_model) {
      for (const auto& group : groups) {
        if (group.size() < 2 || std::ranges::all_of(group, &Subject::is_reference)) continue;
        exercise(group, "peers", mib, {}, [&](const Json& line) {
          auto& from = *group.at(number_at(line, {"from"}).value_or(0));
          const auto& to = *group.at(number_at(line, {"to"}).value_or(0))->device.gpu;
          const auto speed = number_at(line, {"peer_mb_per_s"}).value_or(0);
          from.figures["peer_mb_per_s"][to.uuid] = speed;
          from.note_speed("to its peers", path_between(*from.device.gpu, to), speed);
        });
      }
    }
  }

  void compare_speeds() {
    for (auto& subject : subjects) {
      for (const auto& [kind, speed] : subject.speeds) {
        std::vector<int64_t> others;
        for (const auto& other : subjects) {
          if (&other != &subject && other.speeds.contains(kind)) others.push_back(other.speeds.at(kind));
        }
        std::ranges::sort(others);
        const auto usual = others.empty() ? 0 : others[others.size() / 2];
        if (!subject.failure.empty() || speed * 100 >= usual * kLeastPercent) continue;
        subject.failure = concat("it copies ", kind.first, " at ", gigabytes_a_second(speed), ", and its siblings at ",
                                 gigabytes_a_second(usual));
      }
    }
  }

  std::vector<Subject> subjects;

 private:
  /// Not by the count of links, so that a GPU that has lost some is compared with those that have not.
  std::string path_between(const Gpu& from, const Gpu& to) const {
    const bool is_switched = std::ranges::any_of(
        host_.gpus, [&](const Gpu& gpu) { return gpu.name == from.name && contains(gpu.nvlinks, Gpu::kNvSwitch); });
    return is_switched                             ? Gpu::kNvSwitch
           : contains(from.nvlinks, to.pci_bus_id) ? "nvlink"
                                                   : concat(closeness(from, to));
  }

  void tell(const Subject& subject, const std::string& text) {
    const std::lock_guard lock(progress_mutex_);
    if (progress_ && !subject.is_reference) progress_(concat("GPU ", subject.device.index(), ": ", text));
  }

  /// Runs one test in a child that sees only `group`. A failure is put down to those of the step that it was in.
  void exercise(const std::vector<Subject*>& group, const std::string& test, int64_t amount, milliseconds longer,
                const std::function<void(const Json&)>& take) {
    Strings uuids;
    for (const auto* subject : group) uuids.push_back(subject->device.uuid());
    auto env = cuda_.env;
    env.push_back("CUDA_VISIBLE_DEVICES=" + join(uuids, ","));
    const auto timeout =
        driver_start_timeout(settings_) + std::chrono::seconds(settings_.nvml_timeout_seconds * 3) + longer;
    Child child({nvml_program(), "exercise", cuda_.path, test, concat(amount)}, env, Child::Stderr::kDiscarded);
    Json step = {{"step", "the start"}, {"from", 0}, {"to", 0}};
    const auto party = [&](const char* key) { return group.at(number_at(step, {key}).value_or(0)); };
    std::string failure;
    while (failure.empty()) {
      const auto text = child.read_line(timeout);
      const auto line = Json::parse(text.value_or(""), nullptr, false);
      if (!text && child.timed_out()) {
        failure = concat("no answer within ", timeout / std::chrono::seconds(1), " s");
      } else if (!text) {
        const int status = child.finish(milliseconds(500));
        failure = status > 128 ? concat("the driver crashed with signal ", status - 128)
                               : concat("it ended with status ", status);
      } else if (line.contains("done")) {
        child.finish(timeout);
        return;
      } else if (line.contains("wrong_data")) {
        // Between two GPUs, either may have changed it.
        party("from")->figures["wrong_data"] = party("from") == party("to");
      } else if (line.contains("error")) {
        failure = printable(string_at(line, {"error"}));
      } else if (line.contains("step")) {
        step = line;
        if (step["step"] != "the start" && step["to"] == 0) tell(*party("from"), string_at(step, {"step"}));
      } else if (line.is_object()) {
        take(line);
      }
    }
    for (auto* subject : {party("from"), party("to")})
      subject->failure = concat(string_at(step, {"step"}), " failed: ", failure);
  }

  const Host& host_;
  const Settings& settings_;
  const std::function<void(const std::string&)>& progress_;
  const CudaLibrary cuda_;
  std::mutex progress_mutex_;
};

}  // namespace

Validation validate(Host host, const Strings& uuids, Thoroughness level, const Settings& settings,
                    const std::function<void(const std::string&)>& progress, std::optional<milliseconds> load_time) {
  const bool is_long = level == Thoroughness::kLong;
  Validation result{{}, Json::array()};
  MigTrial instances(host, settings);
  Trial trial(host, settings, progress);
  for (const auto& uuid : uuids) {
    try {
      const auto gpu = std::ranges::find(host.gpus, uuid, &Gpu::uuid);
      if (gpu == host.gpus.end()) throw Error("this host no longer has it");
      instances.make_testable(uuid);
      trial.add(*gpu);
    } catch (const Error& error) {
      result.failures[uuid] = cause_of(error);
    }
  }
  try {
    trial.add_references();
  } catch (const Error&) {  // a sibling's trouble is not these GPUs'
  }
  trial.load_all(load_time.value_or(milliseconds(is_long ? 120'000 : 600)));
  trial.copy_with_host(is_long ? 64 : 16);
  trial.copy_between_peers(is_long ? 32 : 8);
  trial.compare_speeds();
  for (auto& [device, is_reference, figures, failure, speeds] : trial.subjects) {
    if (is_reference) continue;
    Json entry = {{"index", device.index()},
                  {"uuid", device.uuid()},
                  {"passed", failure.empty()},
                  {"failure", failure.empty() ? Json() : Json(failure)}};
    entry.update(figures);
    result.details.push_back(std::move(entry));
    if (!failure.empty())
      result.failures.emplace(device.gpu->uuid, device.mig ? concat("on ", device.uuid(), ", ", failure) : failure);
  }
  return result;
}

}  // namespace davit
