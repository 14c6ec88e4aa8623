#pragma once

#include "k8s/pages.h"

namespace davit {

/// The API server's answer to a GET of `path`, such as /api/v1/nodes. `davit` has no TLS of its own: it asks through
/// kubectl, which knows every cloud's way to log in, or else through davit-node, which the node image has.
Json query_cluster(const std::string& path);

/// The same for text, such as a pod's log. It needs kubectl; empty if it cannot be had.
std::string read_cluster_text(const std::string& path);

/// Hands over each object of a collection, which is read a page at a time. `query` may have selectors.
void for_each_object(const std::string& query, const std::function<void(const Json&)>& use);

}  // namespace davit
