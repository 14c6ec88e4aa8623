// Times container starts, and commands. Each round runs every case once, in a new order, so that drift falls on all
// alike.

#include <sys/mount.h>
#include <unistd.h>

#include <future>
#include <random>

#include "base/command.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/process.h"
#include "figures.h"

namespace davit {
namespace {

constexpr std::chrono::seconds kTimeout{300};

struct Case {
  std::string name;
  Path runtime;
  Path image;
  Json config;
  Strings command;  ///< timed in place of a start
  Strings env;
  std::string before;  ///< shell commands, which are not timed
  std::string after;
  std::string baseline;  ///< the case that it is compared with
  std::string peer;      ///< the incumbent's case for the same job
  std::string expected;  ///< what it must print
  int at_once = 1;
  std::vector<double> milliseconds;
};
[[maybe_unused]] DAVIT_JSON_STRUCT(Case, name, runtime, image, config, command, env, before, after, baseline, peer,
                                   expected, at_once)

    std::string must_run(Strings argv, const Strings& env = {}) {
  argv[0] = find_program(argv[0]).value_or(argv[0]);
  const auto outcome = run(argv, kTimeout, env);
  if (outcome.status != 0) throw Error(concat(join(argv, " "), " failed: ", outcome.output));
  return outcome.output;
}

void check(const Case& subject, const std::string& output) {
  if (!has_substring(output, subject.expected)) throw Error(concat(subject.name, " went wrong: ", output));
}

/// As an engine does it, on a fresh overlay: `create`, then `start`, until the container's first output. Only when all
/// are up is each let go on to call the driver, which is checked and not timed.
class Start {
 public:
  Start(const Case& subject, const Path& bundle) : subject_(subject), bundle_(bundle), root_(under(bundle, "rootfs")) {
    for (const auto* folder : {"rootfs", "upper", "work"}) make_folders(under(bundle, folder));
    const auto layers =
        concat("lowerdir=", subject.image, ",upperdir=", bundle, "/upper,workdir=", bundle, "/work,volatile");
    if (::mount("overlay", root_.c_str(), "overlay", 0, layers.c_str()) != 0) throw os_error("mount", root_);
    write_file(under(bundle, "config.json"), to_text(subject.config), Durability::kUnsynced);
  }

  void bring_up() {
    auto env = subject_.env;
    env.push_back("PATH=" + environment("PATH"));
    auto& create = create_.emplace(Strings{subject_.runtime, "create", "--bundle", bundle_, name_of(bundle_)}, env,
                                   Child::Stderr::kWithOutput);
    if (create.finish(kTimeout) == 0) must_run({subject_.runtime, "start", name_of(bundle_)}, env);
    while (const auto line = create.read_line(std::chrono::seconds(30))) {
      if (*line == "up") return;
      output_ += *line + "\n";
    }
    throw Error(concat(subject_.name, " did not start: ", output_));
  }

  void finish() {
    must_run({"runc", "kill", name_of(bundle_), "USR1"});
    while (const auto line = create_ ? create_->read_line(kTimeout) : std::nullopt) output_ += *line + "\n";
    check(subject_, output_);
    must_run({"runc", "delete", "--force", name_of(bundle_)});
    ::umount(root_.c_str());
  }

 private:
  const Case& subject_;
  Path bundle_;
  Path root_;
  std::optional<Child> create_;
  std::string output_;
};

double time_case(const Case& subject, const Path& work) {
  if (!subject.before.empty()) must_run({"sh", "-ec", subject.before});
  if (!subject.command.empty()) return milliseconds_of([&] { check(subject, must_run(subject.command, subject.env)); });
  std::vector<std::unique_ptr<Start>> starts;
  starts.reserve(subject.at_once);
  // Old bundles stay until the box ends: ext4 without a journal examines every newly freed inode when it makes a file.
  static int count = 0;
  for (int i = 0; i < subject.at_once; ++i)
    starts.push_back(std::make_unique<Start>(subject, concat(work, "/c", ::getpid(), "-", ++count)));
  const double took = milliseconds_of([&] {
    std::vector<std::future<void>> others;
    for (size_t i = 1; i < starts.size(); ++i) others.push_back(std::async(&Start::bring_up, starts[i].get()));
    starts[0]->bring_up();
    for (auto& other : others) other.get();
  });
  if (!subject.after.empty()) must_run({"sh", "-ec", subject.after});
  for (auto& start : starts) start->finish();
  return took;
}

const Case* find_case(const std::vector<Case>& cases, const std::string& name) {
  const auto found = std::ranges::find(cases, name, &Case::name);
  return found == cases.end() ? nullptr : &*found;
}

/// The median of the differences within each round; the whole time if there is no baseline.
double added_by(const Case& subject, const std::vector<Case>& cases) {
  auto differences = subject.milliseconds;
  const auto* baseline = find_case(cases, subject.baseline);
  for (size_t i = 0; baseline && i < differences.size(); ++i) differences[i] -= baseline->milliseconds[i];
  return quantile(differences, 0.5);
}

void print_results(const std::vector<Case>& cases) {
  std::vector<Strings> rows = {{"case", "median ms", "quartiles", "p99", "added ms", "x plain", "of the peer's"}};
  for (const auto& subject : cases) {
    const auto& times = subject.milliseconds;
    const auto* baseline = find_case(cases, subject.baseline);
    const auto* peer = find_case(cases, subject.peer);
    rows.push_back({subject.name, fixed(quantile(times, 0.5)),
                    concat(fixed(quantile(times, 0.25)), "-", fixed(quantile(times, 0.75))),
                    fixed(quantile(times, 0.99)), baseline ? fixed(added_by(subject, cases)) : "",
                    baseline ? fixed(quantile(times, 0.5) / quantile(baseline->milliseconds, 0.5), 2) : "",
                    peer && added_by(subject, cases) > 0.5
                        ? "1/" + fixed(added_by(*peer, cases) / added_by(subject, cases))
                        : ""});
  }
  print(table(rows));
}

int measure(const Arguments& arguments) {
  const auto rounds = parse_number(arguments.value("rounds", "100")).value_or(0);
  if (rounds < 1 || arguments.operands.size() != 1) throw BadInput("a cases file and at least one round are needed");
  const auto& path = arguments.operands[0];
  auto cases = parse_json(read_file(path, 64 * kMiB).value_or(""), path).get<std::vector<Case>>();
  std::vector<Case*> order;
  order.reserve(cases.size());
  for (auto& subject : cases) order.push_back(&subject);
  std::mt19937 random(1);
  for (int round = rounds < 10 ? 0 : -2; round < rounds; ++round) {
    std::ranges::shuffle(order, random);
    for (auto* subject : order) {
      const double took = time_case(*subject, parent_of(path));
      if (round >= 0) subject->milliseconds.push_back(took);
    }
  }
  print_results(cases);
  return 0;
}

}  // namespace
}  // namespace davit

int main(int argc, char** argv) {
  try {
    return davit::dispatch({.name = "bench-start",
                            .summary = "Time container starts",
                            .flags = {{"rounds", "N", "100 if absent"}},
                            .run = davit::measure,
                            .operands = "CASES"},
                           {argv + 1, argv + argc});
  } catch (const std::exception& error) {
    return davit::report("bench-start", error);
  }
}
