#pragma once

#include <cstdint>
#include <cstdlib>
#include <utility>

namespace davit::limit {

/// A hash table of plain values under keys other than 0, for a library with no C++ runtime. It is never destroyed, as
/// a program frees its GPU memory from its own destructors.
template <typename Value>
class Table {
 public:
  Value* find(uint64_t key) {
    auto* entry = capacity_ && key ? place_of(key) : nullptr;
    return entry && entry->key ? &entry->value : nullptr;
  }

  size_t size() const { return count_; }

  /// Null if the host is out of memory.
  Value* put(uint64_t key, const Value& value) {
    if (!key || ((count_ + 1) * 2 > capacity_ && !grow())) return nullptr;
    auto* entry = place_of(key);
    count_ += entry->key == 0;
    *entry = {key, value};
    return &entry->value;
  }

  bool take(uint64_t key, Value& value) {
    if (!find(key)) return false;
    value = *find(key);
    remove_at(place_of(key) - entries_);
    return true;
  }

  /// Removes each value for which `visit` is true. One that stays may be visited twice.
  template <typename Visit>
  void remove_if(const Visit& visit) {
    for (size_t i = 0; i < capacity_; ++i) {
      while (entries_[i].key && visit(entries_[i].key, entries_[i].value)) remove_at(i);
    }
  }

 private:
  struct Entry {
    uint64_t key;
    Value value;
  };

  size_t home_of(uint64_t key) const { return (key * 0x9e3779b97f4a7c15) >> __builtin_clzll(capacity_ - 1); }
  size_t after(size_t index) const { return (index + 1) & (capacity_ - 1); }

  Entry* place_of(uint64_t key) {
    size_t index = home_of(key);
    while (entries_[index].key && entries_[index].key != key) index = after(index);
    return &entries_[index];
  }

  /// Later entries move into the hole where a search would stop at it.
  void remove_at(size_t hole) {
    for (size_t next = after(hole); entries_[next].key; next = after(next)) {
      const size_t mask = capacity_ - 1;
      if (((next - home_of(entries_[next].key)) & mask) < ((next - hole) & mask)) continue;
      entries_[hole] = entries_[next];
      hole = next;
    }
    entries_[hole].key = 0;
    --count_;
  }

  bool grow() {
    Table larger;
    larger.capacity_ = capacity_ ? capacity_ * 2 : 64;
    larger.entries_ = static_cast<Entry*>(std::calloc(larger.capacity_, sizeof(Entry)));
    if (!larger.entries_) return false;
    for (size_t i = 0; i < capacity_; ++i) {
      if (entries_[i].key) *larger.place_of(entries_[i].key) = entries_[i];
    }
    std::free(std::exchange(entries_, larger.entries_));
    capacity_ = larger.capacity_;
    return true;
  }

  Entry* entries_ = nullptr;
  size_t capacity_ = 0;
  size_t count_ = 0;
};

}  // namespace davit::limit
