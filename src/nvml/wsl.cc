#include <cstddef>

#include "host/dxcore_abi.h"
#include "nvml/nvml.h"

namespace davit::nvml {

int wsl_stores(Words) {
  using namespace davit::dxcore;
  Adapter adapters[64];
  EnumAdapters3 request{kIncludeComputeOnly, {sizeof adapters / sizeof(Adapter), adapters}};
  if (Function<Status(EnumAdapters3*)>{"D3DKMTEnumAdapters3"}(&request) != 0 &&
      Function<Status(EnumAdapters2*)>{"D3DKMTEnumAdapters2"}(&request.list) != 0) {
    return fail("libdxcore", "it lists no adapters");
  }
  const char* separator = "";
  std::printf("{\"stores\":[");
  for (uint32_t i = 0; i < request.list.count; ++i) {
    RegistryQuery answer{};
    answer.type = kDriverStorePath;
    AdapterQuery query{adapters[i].handle, kQueryRegistry, &answer, offsetof(RegistryQuery, output) + 8};
    constexpr Function<Status(AdapterQuery*)> kAsk{"D3DKMTQueryAdapterInfo"};
    // The first call learns the size of the answer.
    if (kAsk(&query) != 0 || answer.output_bytes > kMaxPath * sizeof(wchar_t)) continue;
    query.data_bytes += answer.output_bytes;
    answer.status = 0;
    if (kAsk(&query) != 0) continue;
    std::printf("%s", separator);
    print_text(answer.output);
    separator = ",";
  }
  std::putchar(']');
  end_line();
  return 0;
}

}  // namespace davit::nvml
