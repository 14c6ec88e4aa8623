#pragma once

#include <functional>

#include "base/json.h"

namespace davit {

/// Answers the API server's AdmissionReview. `edit` changes the pod and returns a warning, if any. Its Error denies the
/// pod.
Json answer_review(const Json& review, const std::function<std::string(Json& pod)>& edit);

}  // namespace davit
