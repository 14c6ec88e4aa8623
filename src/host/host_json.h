#pragma once

// The stored form of the parts of a Host. The store's manifest holds DriverFile, so its keys and numbers are fixed.

#include "base/json.h"
#include "host/host.h"

namespace davit {

void to_json(Json& json, const Gpu& value);
void from_json(const Json& json, Gpu& value);
void to_json(Json& json, const RdmaCard& value);
void from_json(const Json& json, RdmaCard& value);
void to_json(Json& json, const DriverFile& value);
void from_json(const Json& json, DriverFile& value);
void to_json(Json& json, const Driver& value);
void from_json(const Json& json, Driver& value);

}  // namespace davit
