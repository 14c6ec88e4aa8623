#include "image/exporter.h"

#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "image/image.h"

namespace davit {
namespace {

std::string last_words(const std::string& program, const Fd& complaints) {
  const auto size = std::max<off_t>(complaints.status().st_size, 4096);
  const auto lines = split(reader_of(complaints)(size - 4096, 4096), "\n");
  return lines.empty()                       ? program + " failed"
         : lines.back().starts_with(program) ? lines.back()
                                             : concat(program, ": ", lines.back());
}

/// The commands that could write the image, in the order to try them.
std::vector<Strings> export_commands(const std::string& source, const std::string& architecture) {
  if (source.starts_with("docker://")) return {pull_command(source, architecture, "docker-archive:/dev/stdout")};
  const auto [engine, name] = engine_and_name(source);
  if (name.empty() || name.starts_with('-'))
    throw BadInput(concat(quote(name), " is no image's name"), "see: davit image inspect --help");
  std::vector<Strings> commands;
  // Given a name with no tag, docker would write every tag.
  const bool is_id = name.size() >= 12 && name.find_first_not_of("0123456789abcdef") == std::string::npos;
  const auto tagged = is_id || has_substring(name_of(name), ":") ? name : name + ":latest";
  for (const auto* client : {"docker", "podman"}) {
    if (engine.empty() || engine == client) commands.push_back({client, "save", tagged});
  }
  if (engine.empty() || engine == "containerd") {
    // Through the daemon's transfer service, containerd 2 sometimes loses the end of the archive. 1.6 has no such flag.
    const auto ctr = find_program("ctr");
    const bool has_local_flag = ctr && has_substring(run({*ctr, "images", "export", "--help"}).output, "--local");
    const auto chosen = environment("CONTAINERD_NAMESPACE");
    for (const auto& space : chosen.empty() ? Strings{"default", "k8s.io"} : Strings{chosen}) {
      auto& command = commands.emplace_back(Strings{"ctr", "-n", space, "images", "export"});
      if (has_local_flag) command.emplace_back("--local");
      command.insert(command.end(), {"--platform", "linux/" + architecture, "-", full_reference(name)});
    }
  }
  return commands;
}

}  // namespace

std::pair<std::string, std::string> engine_and_name(const std::string& reference) {
  auto [engine, name] = cut(reference, ":");
  if (engine == "docker-daemon") engine = "docker";
  if (engine == "containers-storage") engine = "podman";
  if (contains(Strings{"docker", "podman", "containerd"}, engine) && engine != reference) return {engine, name};
  return {"", reference};
}

Strings pull_command(const std::string& source, const std::string& architecture, const std::string& destination) {
  // skopeo refuses a name with both a tag and a digest.
  const auto [name, digest] = cut(source, "@");
  const auto reference = digest.empty() ? source : concat(name.substr(0, name.find(':', name.rfind('/'))), "@", digest);
  return {"skopeo",
          "--override-os=linux",
          "--override-arch=" + architecture,
          "copy",
          "--quiet",
          "--remove-signatures",
          reference,
          destination};
}

std::string run_client(Strings argv, const Fd& input) {
  const auto name = argv[0];
  const auto program = find_program(name);
  if (!program) return name + " is not installed";
  argv[0] = *program;
  const Fd complaints(::memfd_create("complaints", MFD_CLOEXEC));
  Subprocess process(argv, own_environment(), {.input = input.get(), .errors = complaints.get()});
  return process.wait() == 0 ? "" : last_words(name, complaints);
}

ImageExporter::ImageExporter(const std::string& source, const std::string& architecture) {
  Strings reasons;
  for (const auto& command : export_commands(source, architecture)) {
    program_ = command[0];
    if (start(command)) return;
    add_once(reasons, process_ ? wait() : program_ + " is not installed");
  }
  throw BadInput(
      join(reasons, "; "),
      source.starts_with("docker://")
          ? "check the image's name, and that skopeo is installed and logged in; zstd layers need skopeo 1.14"
          : "give a file, a folder or a local image; for one in a registry, put docker:// before its name");
}

bool ImageExporter::start(Strings argv) {
  const auto program = find_program(argv[0]);
  if (!program) return false;
  argv[0] = *program;
  Pipe pipe(program_);
  archive_ = std::move(pipe.reader);
  complaints_ = Fd(::memfd_create("complaints", MFD_CLOEXEC));
  process_.emplace(argv, own_environment(),
                   Subprocess::Options{.output = pipe.writer.get(), .errors = complaints_.get()});
  pipe.writer = Fd();
  // An engine may gather a large image for minutes before its first byte, so there is no deadline.
  pollfd output{archive_.get(), POLLIN, 0};
  TEMP_FAILURE_RETRY(::poll(&output, 1, -1));
  return output.revents & POLLIN;
}

std::string ImageExporter::wait() {
  archive_ = Fd();
  const int status = process_ ? process_->wait() : 0;
  process_.reset();
  return status == 0 ? "" : last_words(program_, complaints_);
}

void ImageExporter::finish() {
  if (const auto complaint = wait(); !complaint.empty()) throw BadInput(complaint);
}

}  // namespace davit
