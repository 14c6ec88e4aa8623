#pragma once

#include <cstdint>
#include <memory_resource>
#include <string>
#include <vector>

namespace davit {

/// A value or a key. A collection's nodes follow it in memory, so a node is only used where its tree keeps it.
struct YamlNode {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };

  Kind kind;
  bool is_plain;  ///< it has neither quotes nor a tag, so its text decides its type
  uint8_t depth;
  int line, column;
  uint32_t size;  ///< counts this node and all below it; 0 while a collection is being read
  std::string_view text;

  /// A list's items, or a map's keys and values in turn.
  std::vector<const YamlNode*> children() const;
};

/// YAML documents with their aliases expanded. Each limit is checked as the text is read, before memory is spent.
class YamlTree {
 public:
  struct Options {
    size_t max_values, max_bytes;
    bool first_document_only;
    const char* syntax_remedy = nullptr;  ///< in place of the one that the text suggests
  };

  /// A syntax error is BadInput, with `source`, line and column; so is passing a limit or kMaxNesting.
  YamlTree(std::string_view text, std::string_view source, const Options& options);

  std::vector<const YamlNode*> documents() const { return nodes_[0].children(); }

  /// Throws the syntax error of a node that the caller cannot use.
  [[noreturn]] void refuse(const YamlNode& node, std::string_view cause, const char* remedy) const;

 private:
  class Reader;

  const std::string source_;
  const Options options_;
  std::pmr::monotonic_buffer_resource texts_;
  std::vector<YamlNode> nodes_;  ///< the first is the list of documents
};

}  // namespace davit
