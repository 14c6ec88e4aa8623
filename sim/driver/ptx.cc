#include "driver/ptx.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

namespace davit::sim {
namespace {

constexpr std::string_view kSpecialRegisters[] = {"%tid.x", "%ctaid.x", "%ntid.x", "%nctaid.x"};

/// A semicolon is a word; all other punctuation only separates.
std::string_view next_word(std::string_view& text) {
  constexpr std::string_view kSeparators = " \t\r\n,[](){}";
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of(kSeparators), text.size()));
    if (!text.starts_with("//")) break;
    text.remove_prefix(std::min(text.find('\n'), text.size()));
  }
  const auto length =
      text.starts_with(';') ? 1 : std::min({text.find_first_of(kSeparators), text.find(';'), text.size()});
  const std::string_view word(text.data(), length);
  text.remove_prefix(length);
  return word;
}

double as_float(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

}  // namespace

/// Once the table is full, names share its last slot, and parse() fails.
unsigned PtxKernel::slot_of(std::string_view name) {
  for (unsigned i = 0; i < slot_count_; ++i) {
    if (slots_[i].name == name) return i;
  }
  if (slot_count_ == kMaxSlots) return kMaxSlots - 1;
  auto& slot = slots_[slot_count_] = {name, 0, name.starts_with('%') && name.find('.') == std::string_view::npos};
  slot.defined |= std::from_chars(name.begin(), name.end(), slot.value).ptr == name.end();
  return slot_count_++;
}

void PtxKernel::define(std::string_view name, uint64_t value) { slots_[slot_of(name)] = {name, value, true}; }

bool PtxKernel::add_instruction(std::string_view word, std::string_view& text) {
  constexpr struct {
    std::string_view name;
    Op op;
    unsigned operands;
  } kForms[] = {{"ld.param", Op::kLoadParameter, 2},
                {"ld.global", Op::kLoad, 2},
                {"st.global", Op::kStore, 2},
                {"ld.volatile.global", Op::kLoad, 2},
                {"st.volatile.global", Op::kStore, 2},
                {"mov", Op::kMove, 2},
                {"cvta.to.global", Op::kMove, 2},
                {"add", Op::kAdd, 3},
                {"mul.lo", Op::kMultiply, 3},
                {"mul.wide", Op::kMultiplyWide, 3},
                {"mad.lo", Op::kMultiplyAdd, 4},
                {"xor", Op::kXor, 3},
                {"shr", Op::kShiftRight, 3},
                {"cvt.rn.f32", Op::kToFloat, 2},
                {"cvt.rzi.u32.f32", Op::kFromFloat, 2},
                {"fma.rn.f32", Op::kFloatMultiplyAdd, 4},
                {"setp.ge", Op::kAtLeast, 3},
                {"bra", Op::kBranch, 1},
                {"ret", Op::kReturn, 0}};
  Instruction instruction{Op::kReturn, 8, -1, {}};
  if (word.starts_with('@')) {
    word.remove_prefix(1);
    instruction.guard = static_cast<int>(slot_of(word));
    word = next_word(text);
  }
  for (const std::string_view type : {".u32", ".b32", ".u64", ".b64"}) {
    if (!word.ends_with(type)) continue;
    instruction.bytes = type.ends_with("32") ? 4 : 8;
    word.remove_suffix(type.size());
  }
  const auto* form =
      std::find_if(std::begin(kForms), std::end(kForms), [&](auto& known) { return known.name == word; });
  if (form == std::end(kForms) || length_ == kMaxInstructions) return false;
  instruction.op = form->op;
  for (unsigned i = 0; i < form->operands; ++i) instruction.operands[i] = slot_of(next_word(text));
  code_[length_++] = instruction;
  return next_word(text) == ";";
}

bool PtxKernel::parse(std::string_view text) {
  name_ = {};
  variable_bytes_ = 0;
  target_ = length_ = slot_count_ = 0;
  for (const auto name : kSpecialRegisters) define(name, 0);
  if (next_word(text) != ".version" || next_word(text).empty()) return false;
  unsigned parameters = 0;
  for (auto word = next_word(text); !word.empty(); word = next_word(text)) {
    if (word == ".target") {
      const auto target = next_word(text);
      if (target.starts_with("sm_")) std::from_chars(target.begin() + 3, target.end(), target_);
    } else if (word == ".address_size") {
      if (next_word(text) != "64") return false;
    } else if (word == ".entry" && name_.empty()) {
      name_ = next_word(text);
    } else if (word == ".param") {
      next_word(text);
      define(next_word(text), parameters++);
    } else if (word == ".global") {
      if (next_word(text) != ".b8" || next_word(text).empty()) return false;
      variable_bytes_ += slots_[slot_of(next_word(text))].value;
    } else if (word == ".reg") {
      text.remove_prefix(std::min(text.find(';'), text.size()));
    } else if (word.ends_with(':')) {
      word.remove_suffix(1);
      define(word, length_);
    } else if (word != ".visible" && word != ";" && !add_instruction(word, text)) {
      return false;
    }
  }
  return target_ > 0 && !name_.empty() && slot_count_ < kMaxSlots &&
         std::all_of(slots_, slots_ + slot_count_, [](const Slot& slot) { return slot.defined; });
}

int64_t PtxKernel::duration() const {
  const auto* add = std::ranges::find(code_, code_ + length_, Op::kAdd, &Instruction::op);
  const bool is_timed = std::ranges::count(slots_, slots_ + slot_count_, "%globaltimer", &Slot::name) > 0;
  return is_timed && add != code_ + length_ ? static_cast<int64_t>(slots_[add->operands[2]].value) : 0;
}

bool PtxKernel::run(const Thread& thread) const {
  uint64_t values[kMaxSlots] = {thread.index, thread.block, thread.block_size, thread.grid_size};
  for (unsigned i = std::size(kSpecialRegisters); i < slot_count_; ++i) values[i] = slots_[i].value;
  // A device address is the address of the memory that stands for it.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto memory = [](uint64_t address) { return reinterpret_cast<void*>(address); };
  for (uint64_t next = 0; next < length_;) {
    const auto& [op, bytes, guard, operands] = code_[next++];
    if (guard >= 0 && !values[guard]) continue;
    auto& first = values[operands[0]];
    const uint64_t a = values[operands[1]];
    const uint64_t b = values[operands[2]];
    uint64_t result = 0;
    switch (op) {
      case Op::kReturn:
        return true;
      case Op::kBranch:
        next = first;
        continue;
      case Op::kStore:
        if (!thread.is_mapped(first, bytes)) return false;
        std::memcpy(memory(first), &a, bytes);
        continue;
      case Op::kLoad:
        if (!thread.is_mapped(a, bytes)) return false;
        std::memcpy(&result, memory(a), bytes);
        break;
      case Op::kLoadParameter:
        std::memcpy(&result, thread.arguments[a], bytes);
        break;
      case Op::kMove:
        result = a;
        break;
      case Op::kAdd:
        result = a + b;
        break;
      case Op::kMultiply:
      case Op::kMultiplyWide:
        result = a * b;
        break;
      case Op::kMultiplyAdd:
        result = a * b + values[operands[3]];
        break;
      case Op::kXor:
        result = a ^ b;
        break;
      case Op::kShiftRight:
        result = b < 64 ? a >> b : 0;
        break;
      case Op::kToFloat:
        result = std::bit_cast<uint32_t>(static_cast<float>(a));
        break;
      case Op::kFromFloat:
        result = static_cast<uint32_t>(std::clamp<double>(as_float(a), 0, UINT32_MAX));
        break;
      case Op::kFloatMultiplyAdd:
        result = std::bit_cast<uint32_t>(static_cast<float>(as_float(a) * as_float(b) + as_float(values[operands[3]])));
        break;
      case Op::kAtLeast:
        result = a >= b;
        break;
    }
    first = bytes == 8 || op == Op::kMultiplyWide ? result : static_cast<uint32_t>(result);
  }
  return true;
}

}  // namespace davit::sim
