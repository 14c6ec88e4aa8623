// Finding a GPU, and the questions that several commands ask of one.

#include "nvml/signals.h"

namespace davit::nvml {

// A search by UUID touches every GPU, and fails if any of them is lost. One by address concerns only its own GPU.
Status find_gpu(const char* name, Device* device) {
  const auto uuid = uuid_in(name);
  auto status = name[uuid.size()] ? nvmlDeviceGetHandleByPciBusId_v2(name + uuid.size() + 1, device) : kNotSupported;
  char found[kTextSize + 1] = {};
  if (status == kNotSupported || status == kFunctionNotFound) {
    std::snprintf(found, sizeof found, "%.*s", static_cast<int>(uuid.size()), name);
    return nvmlDeviceGetHandleByUUID(found, device);
  }
  if (status == kSuccess) status = nvmlDeviceGetUUID(*device, found, kTextSize);
  return status == kSuccess && uuid != found ? kNotFound : status;
}

bool read_fields(Device device, std::span<FieldValue> fields) {
  if (nvmlDeviceGetFieldValues(device, static_cast<int>(fields.size()), fields.data()) != kSuccess) return false;
  for (const auto& field : fields) note_distress(field.status);
  return true;
}

bool read_fabric(Device device, FabricHealth& fabric) {
  // The mask came with driver 550, and the summary later.
  for (const unsigned version : {kFabricHealthV3, kFabricHealthV2}) {
    fabric = {.version = version};
    if (nvmlDeviceGetGpuFabricInfoV(device, &fabric) == kSuccess) return true;
  }
  fabric = {};
  return nvmlDeviceGetGpuFabricInfo(device, &fabric.info) == kSuccess;
}

VitalSigns read_vital_signs(Device device) {
  VitalSigns signs;
  unsigned long long reasons = 0;
  // The newer name came with driver 535.
  auto of_reasons = nvmlDeviceGetCurrentClocksEventReasons(device, &reasons);
  if (of_reasons == kFunctionNotFound) of_reasons = nvmlDeviceGetCurrentClocksThrottleReasons(device, &reasons);
  if (of_reasons == kSuccess) signs.throttle_reasons = reasons;
  unsigned number = 0;
  const auto of_state = nvmlDeviceGetPerformanceState(device, &number);
  if (of_state == kSuccess && number <= kSlowestState) signs.performance_state = number;

  Memory memory{};
  unsigned answered = 0, failed = 0;
  for (const Status status :
       {of_reasons, of_state, nvmlDeviceGetMemoryInfo(device, &memory),
        nvmlDeviceGetTemperature(device, kDieSensor, &number), nvmlDeviceGetClockInfo(device, kSmClock, &number)}) {
    answered += status == kSuccess;
    if (status == kSuccess || status == kNotSupported || status == kNoPermission || status == kFunctionNotFound)
      continue;
    signs.status = status;
    ++failed;
  }
  // One query that fails beside others that work may be a quirk of the platform.
  if (failed == 1 && answered > 0) signs.status = kSuccess;
  return signs;
}

}  // namespace davit::nvml
