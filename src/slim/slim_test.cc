#include "slim/slim.h"

#include <elf.h>
#include <fcntl.h>
#include <rapidcheck.h>

#include "formats/packer.h"
#include "formats/tar.h"
#include "image/contents.h"
#include "image/kernels.h"
#include "slim/destination.h"
#include "testing/images.h"
#include "testing/scratch.h"

namespace davit {
namespace {

/// A shared library whose section .nv_fatbin is `fatbins`, with `data` after it.
std::string library_of(const std::string& fatbins, const std::string& data = "") {
  const std::string names("\0.nv_fatbin\0", 12);
  const uint64_t names_offset = sizeof(Elf64_Ehdr) + fatbins.size() + data.size();
  Elf64_Ehdr header{{0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB},
                    ET_DYN,
                    EM_X86_64,
                    1,
                    0,
                    0,
                    names_offset + names.size(),
                    0,
                    64,
                    0,
                    0,
                    64,
                    2,
                    1};
  std::string bytes;
  store(bytes, header);
  bytes += fatbins + data + names;
  store(bytes, Elf64_Shdr{1, SHT_PROGBITS, 0, 0, sizeof header, fatbins.size(), 0, 0, 8, 0});
  store(bytes, Elf64_Shdr{0, SHT_STRTAB, 0, 0, names_offset, names.size(), 0, 0, 1, 0});
  return bytes;
}

struct Pruned {
  std::string bytes;
  Saving saving;
};

Pruned pruned(const std::string& library, const SlimTargets& targets) {
  const Scratch folder;
  const Fd file = Fd::open(folder.write("library", library), O_RDONLY);
  Pruner pruner(targets);
  std::string bytes;
  write_pruned(FileRange::whole(file), pruner.examine("/library", FileRange::whole(file)),
               [&](std::string_view piece) { bytes += piece; });
  return {bytes, pruner.savings.empty() ? Saving() : pruner.savings[0]};
}

Fit fit_in(const std::string& library, unsigned sm) {
  const auto stream = stream_of(library, 1000);
  Slice file(*stream, library.size());
  return fit_of(read_binary(file).value_or(Binary()), sm, "");
}

std::string padded(const GpuCodes& kept, const GpuCodes& all) {
  auto bytes = fatbin_of(kept);
  bytes.resize(fatbin_of(all).size());
  return bytes;
}

TEST(Slim, KeepsWhatADriverCouldChoose) {
  const GpuCodes all = {{false, 70},       {false, 80},       {false, 86},       {false, 90, 'a'},
                        {false, 100, 'f'}, {false, 100, 'a'}, {true, 70, 0, 70}, {true, 90, 0, 80}};
  const std::pair<SlimTargets, GpuCodes> cases[] = {{{80}, {{false, 80}}},
                                                    {{89}, {{false, 80}, {false, 86}}},
                                                    {{90}, {{false, 90, 'a'}}},
                                                    {{100}, {{false, 100, 'f'}, {false, 100, 'a'}}},
                                                    {{103}, {{false, 100, 'f'}}},
                                                    {{120}, {{true, 70, 0, 70}, {true, 90, 0, 80}}},
                                                    {{87}, {{false, 80}, {false, 86}, {true, 70, 0, 70}}},
                                                    {{75, 90}, {{false, 70}, {false, 90, 'a'}}}};
  for (const auto& [targets, kept] : cases)
    EXPECT_TRUE(pruned(library_of(fatbin_of(all)), targets).bytes == library_of(padded(kept, all))) << *targets.begin();
}

TEST(Slim, LeavesAFatBinaryThatWouldBeEmptyOrLiesElsewhereAndEntriesOfOtherKinds) {
  const GpuCodes both = {{false, 80}, {false, 90}};
  const auto other = fatbin_of({{false, 100}, {false, 120}});
  EXPECT_TRUE(pruned(library_of(fatbin_of(both) + other, fatbin_of(both)), {90}).bytes ==
              library_of(padded({{false, 90}}, both) + other, fatbin_of(both)));
  auto with_linker_code = fatbin_of(both);
  with_linker_code[16] = 8;
  EXPECT_EQ(pruned(library_of(with_linker_code), {90}).saving.removed_bytes, 0U);
}

TEST(Slim, LeavesAndNamesALibraryWithAnythingUnknownInItsSection) {
  const auto library = library_of(fatbin_of({{false, 80}, {false, 90}}) + "unknown!");
  const auto result = pruned(library, {90});
  EXPECT_TRUE(result.bytes == library);
  EXPECT_THAT(result.saving.why_left, HasSubstr("unknown form"));
}

TEST(Slim, NeverChangesALibrarysVerdictOnATarget) {
  const std::vector<GpuCode> codes = {{false, 75},      {false, 80},       {false, 86},       {false, 90},
                                      {false, 90, 'a'}, {false, 100, 'f'}, {true, 75, 0, 80}, {true, 90, 0, 80}};
  EXPECT_TRUE(rc::check([&] {
    const auto some = rc::gen::resize(
        4,
        rc::gen::container<std::vector<std::vector<size_t>>>(rc::gen::nonEmpty(
            rc::gen::container<std::vector<size_t>>(rc::gen::resize(100, rc::gen::inRange<size_t>(0, codes.size()))))));
    std::string fatbins;
    for (const auto& picks : *some) {
      GpuCodes chosen;
      for (const auto pick : picks) chosen.insert(codes[pick]);
      fatbins += fatbin_of(chosen);
    }
    const SlimTargets targets = {*rc::gen::element(75U, 89U, 90U, 120U), *rc::gen::element(80U, 90U, 103U)};
    const auto library = library_of(fatbins);
    const auto result = pruned(library, targets).bytes;
    for (const auto sm : targets) RC_ASSERT(fit_in(result, sm) == fit_in(library, sm));
  }));
}

TEST(Slim, AnyDamageToAnImageIsAnErrorWithNoOutputOrIsHarmless) {
  const Scratch folder;
  folder.write("root/lib/a.so", library_of(fatbin_of({{false, 80}, {false, 90}})));
  SlimOptions options{{80, 90}, {}, folder.path("image.tar"), {}, Compression::kNone};
  slim_image(folder.path("root"), options);
  const auto image = folder.read("image.tar");
  options = {{90}, {}, folder.path("slim.tar"), {}, {}};
  EXPECT_EQ(slim_image(folder.path("image.tar"), options).changed_layers, 1U);
  EXPECT_TRUE(rc::check([&] {
    auto damaged = image;
    damaged[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, image.size()))] ^= 4;
    remove_all(options.output);
    try {
      slim_image(folder.write("damaged.tar", damaged), options);
      const auto slimmed = read_image(options.output, {});
      RC_ASSERT(fit_of(Contents(slimmed).libraries.at(0).binary(), 90, "") == Fit::kNative);
    } catch (const BadInput&) {
      RC_ASSERT(!exists(options.output));
    }
  }));
}

TEST(Packer, GivesWhatUnpacksToItsInputAcrossBlocks) {
  std::string input;
  for (int i = 0; input.size() < 9 * kMiB; ++i) input += concat(i, std::string(999, 'x'));
  for (const auto kind : {Compression::kGzip, Compression::kZstd}) {
    std::string packed;
    Packer packer(kind, [&](std::string_view bytes) { packed += bytes; });
    packer.add(input.substr(0, 5));
    packer.add(input.substr(5));
    EXPECT_EQ(packer.finish(), digest_of(input));
    const auto stream = stream_of(packed, 4096);
    const auto plain = decompressed(*stream);
    EXPECT_TRUE(read_ahead(*plain)->take(input.size()) == input);
  }
}

TEST(TarHeaders, CarryLongNamesAndHugeSizes) {
  TarHeader header{std::string(300, 'n') + "\xff", {}, {}, {{"user.a", "b"}}};
  header.status.st_mode = S_IFREG | 0644;
  Strings paths;
  read_tar(*stream_of(tar_header(header, TarFormat::kPax)),
           [&](const TarEntry& entry, Slice&) { paths.push_back(entry.path); });
  EXPECT_THAT(paths, ElementsAre("/" + header.name));
  header = {"blob", header.status};
  header.status.st_size = off_t{1} << 40;
  EXPECT_EQ(tar_header(header, TarFormat::kGnu).size(), 512U);
}

TEST(SlimDestination, IsNeverTheSourceOrSomethingThatCannotBeReplacedWhole) {
  const Scratch folder;
  const auto source = folder.write("app.tar", "");
  folder.link("link.tar", source);
  const auto error_for = [&](const std::string& output, const std::string& from) {
    return error_of([&] { const Destination destination(output, from); });
  };
  EXPECT_THAT(error_for(folder.path("link.tar"), "oci-archive:" + source), HasSubstr("is the source"));
  EXPECT_THAT(error_for("docker:docker.io/library/app:latest", "app"), HasSubstr("the source's own name"));
  EXPECT_THAT(error_for("docker:--help", "app"), HasSubstr("no image's name"));
  EXPECT_THAT(error_for("/dev/null", source), HasSubstr("no regular file"));
}

}  // namespace
}  // namespace davit
