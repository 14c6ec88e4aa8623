#pragma once

// Doctor's findings about health. They restate what `davit health` and the agent say, and judge nothing themselves.

#include "diagnose/doctor_workload.h"

namespace davit::doctor {

/// Takes a look at `exam.host`'s GPUs, or asks the agent, and reports all but the verdicts about the fabric.
void check_health(Exam& exam);

/// Those verdicts, for a fabric in which nothing else was found.
void check_fabric_verdicts(Exam& exam);

/// Of the devices with those UUIDs, which `who` has.
void check_health_of(Exam& exam, const std::string& who, const Strings& uuids);

/// For a pod on another machine: by that node's agent, or failing that by the Node's condition.
void check_health_from_afar(Exam& exam, const PodView& view);

}  // namespace davit::doctor
