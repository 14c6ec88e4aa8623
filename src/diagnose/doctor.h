#pragma once

// `davit doctor`: a walk up the layers between a PCI device and a container. It changes nothing on the host, but
// that a fault which it is the first to see is stored as a verdict.

#include "diagnose/doctor_exam.h"

namespace davit::doctor {

struct Question {
  Path host_root;         ///< where a pod has the node's root; empty on the node itself
  std::string container;  ///< a name, or the start of an id
  std::string pod;        ///< NAMESPACE/NAME
};

struct Diagnosis {
  struct Layer {
    std::string name;
    std::string status;  ///< ok, warning, broken or skipped
    std::string summary;
    Findings findings;
  };
  std::vector<Layer> layers;
  Exam exam;

  Findings findings() const;
};

/// With a host root, this process stays inside it afterwards. A container or pod that cannot be found is BadInput.
Diagnosis diagnose(const Question& question);

struct ClusterView;

/// It looks at nothing of this machine.
Diagnosis diagnose_cluster(const ClusterView& view);

Json diagnosis_json(const Diagnosis& diagnosis);
std::string diagnosis_text(const Diagnosis& diagnosis, bool colour);

/// A .tar.gz for whoever gives support. It is made of chosen facts, never of whole config files or environments.
std::string make_bundle(const Diagnosis& diagnosis);

/// `text` without any of `secrets`, passwords in URLs, or values given to names such as token.
std::string without_secrets(std::string text, const Strings& secrets);

/// Whether a variable or key of this name is likely to hold a secret.
bool sounds_secret(std::string_view name);

}  // namespace davit::doctor
