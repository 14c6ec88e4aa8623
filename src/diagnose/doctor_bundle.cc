#include <sys/utsname.h>
#include <zlib.h>

#include "base/file.h"
#include "base/version.h"
#include "diagnose/doctor.h"
#include "host/host_json.h"
#include "sharing/driver_programs.h"

namespace davit::doctor {
namespace {

constexpr std::string_view kRemoved = "[removed]";

/// One regular file of a ustar archive. `name` is davit's own, and short.
std::string tar_member(const std::string& name, std::string content) {
  constexpr size_t kBlock = 512;
  char header[kBlock] = {};
  const auto put_octal = [&](size_t offset, int width, unsigned long long number) {
    for (int digit = width - 2; digit >= 0; --digit, number /= 8)
      header[offset + digit] = static_cast<char>('0' + number % 8);
    header[offset + width - 1] = '\0';
  };
  name.copy(header, 99);
  put_octal(100, 8, 0600);
  put_octal(108, 8, 0);
  put_octal(116, 8, 0);
  put_octal(124, 12, content.size());
  put_octal(136, 12, ::time(nullptr));
  std::memset(header + 148, ' ', 8);
  header[156] = '0';
  std::memcpy(header + 257, "ustar\00000", 8);
  unsigned checksum = 0;
  for (const unsigned char byte : header) checksum += byte;
  put_octal(148, 7, checksum);
  content.resize((content.size() + kBlock - 1) / kBlock * kBlock);
  return std::string(header, kBlock) + content;
}

std::string gzipped(std::string input) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream{};
  const bool started =
      deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY) == Z_OK;
  std::string output(deflateBound(&stream, input.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(input.data());
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<Bytef*>(output.data());
  stream.avail_out = output.size();
  const bool finished = started && deflate(&stream, Z_FINISH) == Z_STREAM_END;
  output.resize(stream.total_out);
  deflateEnd(&stream);
  if (!finished) throw Error("cannot compress the bundle", "free some memory");
  return output;
}

void remove_secrets(Json& value, const Strings& secrets) {
  if (value.is_string()) value = without_secrets(value.get<std::string>(), secrets);
  if (!value.is_structured()) return;
  for (auto& part : value) remove_secrets(part, secrets);
}

Json describe_host(const Exam& exam) {
  const auto& settings = exam.settings;
  utsname kernel{};
  ::uname(&kernel);
  auto host = exam.facts;
  host["davit"] = davit_version();
  host["kernel"] = concat(kernel.release, " ", kernel.machine);
  host["os"] = variables_of(split(read_value(settings.on_host("etc/os-release")), "\n"))["PRETTY_NAME"];
  host["module"] = read_value(settings.on_host("proc/driver/nvidia/version"));
  host["module_parameters"] = read_fields(settings.on_host("proc"), "params");
  host["settings"] = {{"driver.root", settings.driver_root},
                      {"driver.dev-root", settings.dev_root},
                      {"runtime.mode", settings.mode},
                      {"runtime.runtimes", settings.runtimes},
                      {"access.kubelet-allocations", settings.kubelet_allocations},
                      {"container.device-cgroup", settings.device_cgroup},
                      {"cdi.spec-dirs", settings.spec_dirs}};
  host["driver"] = exam.host ? exam.host->driver : exam.driver;
  if (!exam.host) return host;
  host["gpus"] = exam.host->gpus;
  host["rdma_cards"] = exam.host->rdma_cards;
  for (const auto& device : exam.host->devices)
    host["device_nodes"][device.path] = concat(device.major, ":", device.minor);
  return host;
}

std::string end_of_log(const Path& path) {
  try {
    const auto log = read_file(path, 64 * kMiB).value_or("");
    return log.size() > kMiB ? cut(log.substr(log.size() - kMiB), "\n").second : log;
  } catch (const BadInput& error) {
    return concat(cause_of(error), "\n");
  }
}

/// Replaces the content of each element of that name, up to the end of the text if it is cut short.
void blank_element(std::string& xml, std::string_view name) {
  const auto opening = concat("<", name, ">");
  for (size_t at = 0; (at = xml.find(opening, at)) != std::string::npos;) {
    at += opening.size();
    xml.replace(at, std::min(xml.find(concat("</", name, ">"), at), xml.size()) - at, kRemoved);
  }
}

/// What `nvidia-smi -q -x` prints, from which davit-sim replays the machine; or why it printed nothing.
std::string capture_gpus(const Host& host, const Settings& settings) {
  try {
    auto outcome = run_driver_program(host, settings, {"nvidia-smi", "-q", "-x"});
    // A process's name is its command line.
    for (const auto* name : {"process_name", "vm_name", "serial", "chassis_serial_number", "pdi", "gpu_fabric_guid"})
      blank_element(outcome.output, name);
    return outcome.output + (outcome.status < 0 ? "nvidia-smi hangs\n" : "");
  } catch (const Error& error) {
    return concat(cause_of(error), "\n");
  }
}

}  // namespace

bool sounds_secret(std::string_view name) {
  constexpr std::string_view kSigns[] = {"token", "secret", "pass", "key", "auth", "credential", "signature"};
  const auto lowered = lower(name);
  return std::ranges::any_of(kSigns, [&](std::string_view sign) { return has_substring(lowered, sign); });
}

std::string without_secrets(std::string text, const Strings& secrets) {
  for (const auto& secret : secrets) {
    // A short value, such as "true", would take other text with it.
    for (size_t at = 0; secret.size() >= 6 && (at = text.find(secret, at)) != std::string::npos;
         at += kRemoved.size()) {
      text.replace(at, secret.size(), kRemoved);
    }
  }
  for (size_t at = 0; (at = text.find("://", at)) != std::string::npos;) {
    at += 3;
    const auto end = text.find_first_of("@/ \n", at);
    if (end != std::string::npos && text[end] == '@') text.replace(at, end - at, kRemoved);
  }
  for (size_t at = 0; (at = text.find('=', at)) != std::string::npos; ++at) {
    auto start = at;
    while (start > 0 && (std::isalnum(static_cast<unsigned char>(text[start - 1])) || text[start - 1] == '_' ||
                         text[start - 1] == '-'))
      --start;
    if (!sounds_secret(text.substr(start, at - start))) continue;
    const bool is_quoted = at + 1 < text.size() && (text[at + 1] == '"' || text[at + 1] == '\'');
    const auto end = text.find_first_of(is_quoted ? concat(text[at + 1], "\n") : " \n&", at + 1 + is_quoted);
    text.replace(at + 1 + is_quoted, std::min(end, text.size()) - at - 1 - is_quoted, kRemoved);
  }
  return text;
}

std::string make_bundle(const Diagnosis& diagnosis) {
  const auto& exam = diagnosis.exam;
  std::string archive;
  const auto add_text = [&](const std::string& name, const std::string& text) {
    archive += tar_member("davit-doctor/" + name, without_secrets(text, exam.secrets));
  };
  const auto add_json = [&](const std::string& name, Json value) {
    remove_secrets(value, exam.secrets);
    archive += tar_member("davit-doctor/" + name, pretty(value));
  };
  add_text("report.txt", diagnosis_text(diagnosis, false));
  add_json("report.json", diagnosis_json(diagnosis));
  add_json("host.json", describe_host(exam));
  add_text("kernel.log", join(exam.kernel_log, "\n") + "\n");
  add_text("davit.log", end_of_log(exam.settings.log_file));
  // On a host whose lower layers are broken, nvidia-smi would load modules and make device nodes.
  if (exam.host) add_text("nvidia-smi.xml", capture_gpus(*exam.host, exam.settings));
  archive.append(1024, '\0');
  return gzipped(std::move(archive));
}

}  // namespace davit::doctor
