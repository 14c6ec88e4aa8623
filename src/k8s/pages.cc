#include "k8s/pages.h"

#include "base/error.h"

namespace davit {

std::string read_pages(const std::function<Json(const std::string&)>& get, const std::string& query,
                       const std::function<void(const Json&)>& use) {
  std::string rest;
  for (int pages = 0; pages < kMaxListPages; ++pages) {
    const auto page = get(rest.empty() ? query : concat(query, "&continue=", rest));
    use(at(page, {"items"}));
    rest = string_at(page, {"metadata", "continue"});
    if (rest.empty()) return string_at(page, {"metadata", "resourceVersion"});
  }
  throw Error(concat("the API server's list has more than ", kMaxListPages, " pages"), "check any proxy in between");
}

}  // namespace davit
