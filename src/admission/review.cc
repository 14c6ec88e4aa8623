#include "admission/review.h"

#include "base/error.h"
#include "k8s/base64.h"

namespace davit {

Json answer_review(const Json& review, const std::function<std::string(Json&)>& edit) {
  const auto& before = at(review, {"request", "object"});
  Json response = {{"uid", at(review, {"request", "uid"})}, {"allowed", true}};
  try {
    auto after = before;
    if (const auto warning = edit(after); !warning.empty()) response["warnings"] = Strings{warning};
    if (after != before)
      response.update({{"patchType", "JSONPatch"}, {"patch", to_base64(to_text(Json::diff(before, after)))}});
  } catch (const Error& error) {
    response.update({{"allowed", false}, {"status", {{"code", 400}, {"message", one_line(error)}}}});
  }
  return {{"apiVersion", "admission.k8s.io/v1"}, {"kind", "AdmissionReview"}, {"response", response}};
}

}  // namespace davit
