// bench-node PLUGIN...: measures device plugins in turn against a stand-in for the kubelet, on the node that it runs
// on. The first is davit-node. With --replies it shows how two answer Allocate differently.

#include <unistd.h>

#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "base/process.h"
#include "figures.h"
#include "k8s/fake_api_server.h"
#include "kubelet/fake_kubelet.h"

namespace davit {
namespace {

/// Longer than the minute after which the agent asks the driver again.
constexpr int kIdleSeconds = 65;

struct Plugin {
  Path program;
  Path folder;
  std::unique_ptr<FakeKubelet> kubelet = {};
  std::unique_ptr<Child> process = {};
  Strings ids = {};
  size_t replicas = 1;
  std::string settings = "DEVICE_LIST_STRATEGY=cdi-cri";

  double restart() {
    process.reset();
    kubelet.reset();
    kubelet = std::make_unique<FakeKubelet>(folder);
    // Unless the settings name an API server, davit-node also keeps retrying that.
    Strings env = {"NODE_NAME=bench", "CONTAINER_DRIVER_ROOT=/", "KUBELET_SOCKET=" + under(folder, "kubelet.sock"),
                   "PATH=" + environment("PATH")};
    for (const auto& setting : split(settings, " ")) env.push_back(setting);
    if (replicas > 1) {
      write_file(under(folder, "config"),
                 concat("{version: v1, sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: ", replicas,
                        "}]}}}"));
      env.push_back("CONFIG_FILE=" + under(folder, "config"));
    }
    return milliseconds_of([&] {
      process = std::make_unique<Child>(Strings{program}, env, Child::Stderr::kDiscarded);
      kubelet->attach();
      ids.clear();
      for (const auto& device : kubelet->next_devices()) ids.push_back(device.id);
      if (ids.size() != 16 * replicas) throw Error(program + " did not offer 16 GPUs");
    });
  }
};

void compare(std::vector<Plugin>& plugins, const char* work, int rounds, const std::function<double(Plugin&)>& time) {
  std::vector<std::vector<double>> times(plugins.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < plugins.size(); ++i) {
      // One that takes seconds is not given every round.
      if (round < 5 || times[i].back() < 500) times[i].push_back(time(plugins[i]));
    }
  }
  for (size_t i = 0; i < plugins.size(); ++i) {
    const double median = quantile(times[i], 0.5);
    std::printf("%-28s %-22s median %9.3f ms, quartiles %.3f-%.3f, p99 %.3f, of %zu; %.1f x davit's\n", work,
                name_of(plugins[i].program).c_str(), median, quantile(times[i], 0.25), quantile(times[i], 0.75),
                quantile(times[i], 0.99), times[i].size(), median / quantile(times[0], 0.5));
  }
}

Strings children_of(const std::string& pid) {
  Strings children;
  for (const auto& thread : list_folder(concat("/proc/", pid, "/task"))) {
    for (auto& child : split(read_value(concat("/proc/", pid, "/task/", thread, "/children")), " "))
      children.push_back(std::move(child));
  }
  return children;
}

double resident_mib(const std::string& pid) {
  const auto rest = cut(read_value(concat("/proc/", pid, "/status")), "VmRSS:").second;
  double mib = parse_number(trim(cut(rest, "kB").first)).value_or(0) / 1024.0;
  for (const auto& child : children_of(pid)) mib += resident_mib(child);
  return mib;
}

/// Its own and its living children's to the nanosecond, and that of those that it has waited for to the tick.
double cpu_seconds(const std::string& pid) {
  clockid_t clock = 0;
  timespec used{};
  if (::clock_getcpuclockid(std::stoi(pid), &clock) != 0 || ::clock_gettime(clock, &used) != 0) return 0;
  const auto fields = split(cut(read_value(concat("/proc/", pid, "/stat")), ") ").second, " ");
  double seconds = static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9 +
                   (std::stod(fields.at(13)) + std::stod(fields.at(14))) / static_cast<double>(::sysconf(_SC_CLK_TCK));
  for (const auto& child : children_of(pid)) seconds += cpu_seconds(child);
  return seconds;
}

void measure_idle() {
  std::this_thread::sleep_for(
      std::chrono::seconds(10));  // the agent fills the driver store after it has offered its GPUs
  std::map<std::string, double> before;
  for (const auto& pid : children_of(concat(::getpid()))) before[pid] = cpu_seconds(pid);
  std::this_thread::sleep_for(std::chrono::seconds(kIdleSeconds));
  for (const auto& [pid, seconds] : before) {
    std::printf("%-28s %-22s %.3f%% of a core over %d s, %.1f MiB resident\n", "idle, with its children",
                read_value(concat("/proc/", pid, "/comm")).c_str(), (cpu_seconds(pid) - seconds) * 100 / kIdleSeconds,
                kIdleSeconds, resident_mib(pid));
  }
}

/// The time includes starting the simulator's tool. `prepare` runs before each Xid.
void measure_fault(Plugin& agent, const char* work, int rounds, const std::function<void(int)>& prepare) {
  const auto is_out = [&] { return !agent.kubelet->next_devices().at(0).healthy; };
  std::vector<double> times;
  for (int round = 0; round < rounds; ++round) {
    prepare(round);
    times.push_back(milliseconds_of([&] {
      run({"/usr/bin/davit-sim", "set", "--gpu", "0", "--xid", "48", "--root", "/"});
      while (!is_out()) {
      }
    }));
    run({"/usr/bin/davit", "health", "clear", "0"});
    while (is_out()) {
    }
  }
  std::printf("%-28s %-22s median %9.3f ms, worst %.3f, of %zu\n", work, "davit-node", quantile(times, 0.5),
              quantile(times, 1), times.size());
}

void measure_faults(Plugin& agent) {
  using namespace std::chrono_literals;
  const auto rest = [](int) { std::this_thread::sleep_for(500ms); };
  measure_fault(agent, "an Xid to the kubelet", 20, rest);

  k8s::FakeApiServer api;
  const Path node = "/api/v1/nodes/bench", kubeconfig = "/var/lib/bench/kubeconfig";
  api.call("POST", parent_of(node), {{"metadata", {{"name", "bench"}}}});
  const auto& server = api.credentials();
  write_file(kubeconfig + ".crt", server.authority);
  write_file(kubeconfig,
             concat("{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], ",
                    "users: [{name: u, user: {token: any}}], ", "clusters: [{name: c, cluster: {server: 'https://",
                    server.host, ":", server.port, "', certificate-authority: ", kubeconfig, ".crt}}]}"));
  // A GPU's MIG mode changes, while the Xids are about another.
  write_file(kubeconfig + ".yaml",
             "{version: v1, mig-configs: {m0: [{devices: [15], mig-enabled: true, "
             "mig-devices: {1g.10gb: 7}}], m1: [{devices: [15], mig-enabled: false}]}}");
  const auto usual = std::exchange(
      agent.settings, concat(agent.settings, " KUBECONFIG=", kubeconfig, " CONFIG_FILE=", kubeconfig, ".yaml"));
  agent.restart();
  const auto await_label = [&](const char* key, const char* value) {
    for (int tries = 0; string_at(api.find(node), {"metadata", "labels", key}) != value; ++tries) {
      if (tries == 6000) throw Error(concat("the label ", key, " did not become ", value));
      std::this_thread::sleep_for(10ms);
    }
  };
  await_label("nvidia.com/gpu.count", "16");
  api.freeze();
  measure_fault(agent, "  with the API server frozen", 20, rest);
  api.thaw();

  // Each step of a change starts NVML, so a slow start stretches the change over the Xid.
  constexpr const char* kState = "nvidia.com/mig.config.state";
  run({"/usr/bin/davit-sim", "set", "--init-delay-ms", "1000", "--root", "/"});
  measure_fault(agent, "  during a MIG change", 6, [&](int round) {
    if (round > 0) await_label(kState, "success");
    api.call("PATCH", node, {{"metadata", {{"labels", {{"nvidia.com/mig.config", concat("m", round % 2)}}}}}});
    await_label(kState, "pending");
    std::this_thread::sleep_for(1500ms + round * 400ms);
    await_label(kState, "pending");
  });
  await_label(kState, "success");
  run({"/usr/bin/davit-sim", "set", "--init-delay-ms", "0", "--root", "/"});
  agent.settings = usual;
  agent.restart();
}

void measure_tenants(std::vector<Plugin>& plugins, size_t replicas) {
  const auto name = concat(16 * replicas, " tenants: ");
  for (auto& plugin : plugins) plugin.replicas = replicas;
  compare(plugins, (name + "restart").c_str(), 5, &Plugin::restart);
  compare(plugins, (name + "place 4").c_str(), 200, [](Plugin& plugin) {
    return milliseconds_of([&] {
      if (plugin.kubelet->allocate(plugin.kubelet->prefer(plugin.ids, {}, 4)).empty()) throw Error("none was placed");
    });
  });
}

void compare_replies(std::vector<Plugin>& plugins) {
  for (const auto* settings : {"envvar", "envvar DEVICE_ID_STRATEGY=index", "envvar PASS_DEVICE_SPECS=true",
                               "volume-mounts", "cdi-cri", "cdi-annotations"}) {
    std::vector<Strings> replies;
    for (auto& plugin : plugins) {
      plugin.settings = concat("DEVICE_LIST_STRATEGY=", settings);
      plugin.restart();
      std::ranges::sort(plugin.ids);
      replies.push_back(plugin.kubelet->allocate({plugin.ids[0], plugin.ids[1]}));
    }
    for (const size_t own : {0, 1}) {
      for (const auto& line : replies.at(own)) {
        if (!contains(replies.at(1 - own), line))
          print(concat("only ", own ? "the peer" : "davit", ": ", line, "  [", settings, "]\n"));
      }
    }
  }
}

void measure(std::vector<Plugin>& plugins) {
  compare(plugins, "first start to devices", 10, [&](Plugin& plugin) {
    plugin.process.reset();
    if (&plugin == plugins.data()) remove_all("/var/lib/davit");
    return plugin.restart();
  });
  compare(plugins, "restart to devices", 20, &Plugin::restart);
  compare(plugins, "Allocate, 2 GPUs", 3000, [](Plugin& plugin) {
    Strings reply;
    const double took = milliseconds_of([&] { reply = plugin.kubelet->allocate({plugin.ids[0], plugin.ids[1]}); });
    const auto is_gpu = [](const std::string& line) { return has_substring(line, "/gpu=GPU-"); };
    if (std::ranges::count_if(reply, is_gpu) != 2) throw Error("Allocate did not name 2 GPUs: " + join(reply, ", "));
    return took;
  });
  for (const int size : {4, 8}) {
    compare(plugins, concat("preferred, ", size, " of ", 2 * size).c_str(), 500, [&](Plugin& plugin) {
      const Strings available(plugin.ids.begin(), plugin.ids.begin() + 2L * size);
      return milliseconds_of([&] {
        if (std::ssize(plugin.kubelet->prefer(available, {}, size)) != size) throw Error("too few were preferred");
      });
    });
  }
  measure_idle();
  measure_faults(plugins[0]);
  for (const size_t replicas : {6, 63}) measure_tenants(plugins, replicas);
}

}  // namespace
}  // namespace davit

int main(int argc, char** argv) {
  using namespace davit;
  try {
    if (argc < 2 || argc > 4) throw BadInput("usage: bench-node DAVIT_NODE [NVIDIA_DEVICE_PLUGIN [--replies]]");
    std::vector<Plugin> plugins;
    plugins.push_back({argv[1], "/var/lib/other-kubelet/device-plugins"});
    // It puts its socket here whatever it is told.
    if (argc > 2) plugins.push_back({argv[2], "/var/lib/kubelet/device-plugins"});
    argc == 4 ? compare_replies(plugins) : measure(plugins);
    return 0;
  } catch (const std::exception& error) {
    return report("bench-node", error);
  }
}
