#pragma once

// What `davit top` shows, as lines. Nothing here touches a terminal.

#include "top/line.h"

namespace davit {

struct Trend {
  History utilization, memory;
};

struct TopView {
  Json document;  ///< describe_use's, or a cluster's
  int columns = 80;
  bool is_live = false;
  bool shows_processes = true;
  int selected = 0;  ///< a GPU's or a node's place in the document
  std::map<std::string, Trend> trends;

  /// Takes a newer document, and adds it to the trends.
  void update(Json newer);
  const Json& items() const;
  const Trend& trend_of(const Json& item) const;
};

struct Table {
  Line title, heading;
  std::vector<Lines> blocks;  ///< one for each item
};
Table node_table(const TopView& view);
Table cluster_table(const TopView& view);

/// What is wrong with a GPU, each cause after `prefix`, and what to do.
void add_fault_lines(Lines& lines, const Json& gpu, const std::string& prefix, int columns);

/// The history of as many items around the selected one as fit, in at most that many rows.
Lines draw_charts(const TopView& view, int rows);

}  // namespace davit
