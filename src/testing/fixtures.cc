#include "testing/fixtures.h"

#include <elf.h>

#include "formats/bytes.h"

namespace davit {
namespace {

template <typename Header, typename Segment, typename Dynamic>
std::string library_image(unsigned char elf_class, uint16_t machine, const std::string& soname, Header& header) {
  constexpr uint32_t kAddress = 0x10000;  // so that addresses differ from offsets
  constexpr uint32_t kDynamic = sizeof(Header) + 2 * sizeof(Segment);
  constexpr uint32_t kStrings = kDynamic + 3 * sizeof(Dynamic);
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  header.e_ident[EI_CLASS] = elf_class;
  header.e_ident[EI_DATA] = ELFDATA2LSB;
  header.e_type = ET_DYN;
  header.e_machine = machine;
  header.e_phoff = sizeof(Header);
  header.e_phnum = 2;
  Segment load{};
  load.p_type = PT_LOAD;
  load.p_vaddr = kAddress;
  load.p_filesz = 4096;
  Segment dynamic{};
  dynamic.p_type = PT_DYNAMIC;
  dynamic.p_offset = kDynamic;
  dynamic.p_filesz = kStrings - kDynamic;
  std::string bytes;
  store(bytes, header);
  store(bytes, load);
  store(bytes, dynamic);
  for (const auto& entry : {Dynamic{DT_STRTAB, {kAddress + kStrings}}, Dynamic{DT_SONAME, {1}}, Dynamic{}})
    store(bytes, entry);
  return concat(bytes, '\0', soname, '\0');
}

void append_note(std::string& bytes, Elf64_Ehdr header, const std::string& note) {
  const auto names = concat('\0', ".note.cuda.fwd_compatibility", '\0');
  Elf64_Shdr strings{};
  strings.sh_offset = bytes.size();
  strings.sh_size = names.size();
  bytes += names;
  Elf64_Shdr section{};
  section.sh_name = 1;
  section.sh_type = SHT_NOTE;
  section.sh_offset = bytes.size();
  store(bytes, Elf64_Nhdr{19, static_cast<uint32_t>(note.size() + 1), 0});
  bytes += concat("NVIDIA Corporation", '\0', '\0', note, '\0');
  section.sh_size = bytes.size() - section.sh_offset;
  header.e_shoff = bytes.size();
  header.e_shnum = 2;
  store(bytes, strings);
  store(bytes, section);
  std::memcpy(bytes.data(), &header, sizeof header);
}

}  // namespace

std::string elf_library(Abi abi, const std::string& soname, const std::string& note) {
  if (Elf32_Ehdr header{}; is_32_bit(abi)) {
    return library_image<Elf32_Ehdr, Elf32_Phdr, Elf32_Dyn>(ELFCLASS32, abi == Abi::kI386 ? EM_386 : EM_ARM, soname,
                                                            header);
  }
  Elf64_Ehdr header{};
  auto bytes = library_image<Elf64_Ehdr, Elf64_Phdr, Elf64_Dyn>(
      ELFCLASS64, abi == Abi::kX86_64 ? EM_X86_64 : EM_AARCH64, soname, header);
  if (!note.empty()) append_note(bytes, header, note);
  return bytes;
}

Host example_host() {
  using Role = DeviceNode::Role;
  Host host;
  const auto add_device = [&](Role role, const std::string& name, unsigned major, unsigned minor,
                              const std::string& owner = {}) -> DeviceNode& {
    return host.devices.emplace_back(DeviceNode{role, owner, "/dev/" + name, "/dev/" + name, major, minor});
  };
  add_device(Role::kControl, "nvidiactl", 195, 255);
  add_device(Role::kCompute, "nvidia-uvm", 511, 0);
  add_device(Role::kModeset, "nvidia-modeset", 195, 254);
  add_device(Role::kMigConfig, "nvidia-caps/nvidia-cap1", 236, 1);
  for (const int minor : {2, 0, 1}) {
    auto& gpu = host.gpus.emplace_back();
    gpu.index = static_cast<int>(host.gpus.size()) - 1;
    gpu.uuid = concat("GPU-abc", gpu.index, "-00ff");
    gpu.minor = minor;
    gpu.pci_bus_id = concat("0000:", gpu.index, "b:00.0");
    gpu.compute_capability = gpu.index == 2 ? "8.6" : "8.0";
    gpu.brand = gpu.index == 2 ? 5 : 14;
    add_device(Role::kGpu, concat("nvidia", minor), 195, minor, gpu.pci_bus_id);
    auto& render = add_device(Role::kDrm, concat("dri/renderD", 128 + gpu.index), 226, 128 + gpu.index, gpu.pci_bus_id);
    render.mode = 0660;
    render.gid = 44;
  }
  host.gpus[1].mig_enabled = true;
  for (const int index : {0, 1}) {
    host.gpus[1].mig_devices.push_back({index, concat("MIG-def", index), "3g.40gb", index + 1, 0, {}});
    add_device(Role::kMig, concat("nvidia-caps/nvidia-cap", 12 + 9 * index), 236, 12 + 9 * index,
               concat("MIG-def", index));
  }

  auto& driver = host.driver;
  driver.version = "535.104.05";
  driver.open_module = false;
  driver.cuda_version = "12.2";
  driver.store = "/store/535.104.05";
  for (const std::string stem : {"libcuda", "libnvidia-ml", "libnvcuvid", "libGLX_nvidia", "libnvidia-future"}) {
    for (const auto abi : {kNativeAbi, kCompatAbi}) {
      DriverFile file{
          DriverFile::Kind::kLibrary, group_of_library(stem), stem + ".so.535.104.05", {}, {stem + ".so.1"}, abi, true};
      file.source = concat(driver.store, "/", file.folder(), "/", file.name);
      driver.files.push_back(file);
    }
  }
  return host;
}

}  // namespace davit
