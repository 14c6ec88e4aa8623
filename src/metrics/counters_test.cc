#include "metrics/counters.h"

#include "testing/scratch.h"

namespace davit {
namespace {

std::string chosen_by(std::string_view csv) {
  std::string text;
  for (const auto& [field, name, type, help] : parse_counters(csv, "c.csv").chosen)
    text += concat(name, "|", type, "|", help, "\n");
  return text;
}

TEST(Counters, ReadTheSameHoweverTheyAreSaved) {
  for (const auto* csv : {"# Heat\n\nDCGM_FI_DEV_GPU_TEMP ,   gauge, Hot, in C\n",
                          "\xef\xbb\xbf"
                          "DCGM_FI_DEV_GPU_TEMP,gauge,\"Hot, in C\",,\r\n,,\r\n",
                          "Field;Type;Help\rdcgm_fi_dev_gpu_temp;Gauge;Hot, in C",
                          "\"DCGM_FI_DEV_GPU_TEMP\"\t\"gauge\"\tHot, in C\nDCGM_FI_DEV_GPU_TEMP, counter, Again\n"}) {
    EXPECT_EQ(chosen_by(csv), "DCGM_FI_DEV_GPU_TEMP|gauge|Hot, in C\n") << csv;
  }
}

TEST(Counters, KeepTheNamesOfTheFirstExporter) {
  EXPECT_EQ(chosen_by("dcgm_gpu_utilization, gauge, A\ndcgm_fb_used, gauge, B\ndcgm_fi_prof_dram_active, gauge, C"),
            "dcgm_gpu_utilization|gauge|A\ndcgm_fb_used|gauge|B\ndcgm_fi_prof_dram_active|gauge|C\n");
}

TEST(Counters, NameTheLineThatIsWrong) {
  EXPECT_THAT(error_of([] { chosen_by("\r\nDCGM_FI_DEV_GPU_TEMP, guage, Hot"); }),
              HasSubstr(R"(c.csv:2: "guage" is not a type)"));
  EXPECT_THAT(error_of([] { chosen_by("temperature, gauge, Hot"); }),
              HasSubstr("c.csv:1: \"temperature\" is not a DCGM"));
  EXPECT_THAT(error_of([] { chosen_by("DCGM_FI_DRIVER_VERSION, gauge, V"); }), HasSubstr("type label"));
  EXPECT_THAT(error_of([] { chosen_by(std::string(kMaxCountersBytes + 1, '#')); }), HasSubstr("over 256 KiB"));
}

TEST(Counters, ThatOnlyDcgmHasAreLeftOutWithAWarning) {
  const auto counters =
      parse_counters("DCGM_FI_DEV_CPU_UTIL_TOTAL, counter, x\nDCGM_FI_DEV_GPU_TEMPP, gauge, x\n", "c.csv");
  EXPECT_THAT(counters.chosen, IsEmpty());
  EXPECT_THAT(counters.warnings,
              ElementsAre(HasSubstr("DCGM_FI_DEV_CPU_UTIL_TOTAL, DCGM_FI_DEV_GPU_TEMPP (did you mean")));
}

}  // namespace
}  // namespace davit
