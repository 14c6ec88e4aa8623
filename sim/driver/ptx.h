#pragma once

// An interpreter for a small part of PTX: one kernel of arithmetic on global memory. docs/simulator.md lists
// it.

#include <cstdint>
#include <string_view>

namespace davit::sim {

class PtxKernel {
 public:
  /// Returns false for text that is no PTX, or that uses more than is simulated. `text` must outlive this.
  bool parse(std::string_view text);

  std::string_view name() const { return name_; }
  unsigned target() const { return target_; }  ///< 80 for sm_80

  /// Of the module's `.global .b8 NAME[SIZE]` arrays, which only take room.
  uint64_t variable_bytes() const { return variable_bytes_; }
  /// A kernel that reads %globaltimer is taken to wait, for as many nanoseconds as its first `add` adds. 0 for others.
  int64_t duration() const;

  /// One thread of a grid of one dimension.
  struct Thread {
    void** arguments;
    unsigned index, block, block_size, grid_size;
    bool (*is_mapped)(uint64_t address, size_t size);
  };
  /// Returns false if the thread touches memory that is not mapped.
  bool run(const Thread& thread) const;

 private:
  static constexpr unsigned kMaxInstructions = 128;
  static constexpr unsigned kMaxSlots = 256;

  enum class Op {
    kLoadParameter,
    kLoad,
    kStore,
    kMove,
    kAdd,
    kMultiply,
    kMultiplyWide,
    kMultiplyAdd,
    kXor,
    kShiftRight,
    kToFloat,
    kFromFloat,
    kFloatMultiplyAdd,
    kAtLeast,
    kBranch,
    kReturn
  };
  struct Instruction {
    Op op;
    unsigned bytes;
    int guard;  ///< the slot of its predicate, or -1
    unsigned operands[4];
  };
  /// A register, parameter, label or number. Each thread starts with `value` in it.
  struct Slot {
    std::string_view name;
    uint64_t value;
    bool defined;
  };

  unsigned slot_of(std::string_view name);
  void define(std::string_view name, uint64_t value);
  bool add_instruction(std::string_view word, std::string_view& text);

  std::string_view name_;
  unsigned target_;
  uint64_t variable_bytes_;
  Instruction code_[kMaxInstructions];
  unsigned length_;
  Slot slots_[kMaxSlots];
  unsigned slot_count_;
};

}  // namespace davit::sim
