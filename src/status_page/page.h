#pragma once

// The status page: one document, with no script and nothing to fetch.

#include "usage/snapshot.h"

namespace davit {

/// `facts` and `problems` are the agent's own, as pairs of a name and a text.
std::string render_page(const Snapshot& snapshot, const std::string& host, const std::vector<Strings>& facts,
                        const std::map<std::string, std::string>& problems);

/// An SVG picture of NUMA nodes, GPUs, NVLinks and RDMA cards.
std::string draw_topology(const Snapshot& snapshot);

/// Text that stays text, in an element or a quoted attribute.
std::string html_text(std::string_view text);

/// The class that colours a state of health: good, fair or bad.
std::string_view health_class(std::string_view state);

}  // namespace davit
