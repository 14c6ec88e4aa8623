#include "agent/dra/gpu_ownership.h"

#include "base/state_file.h"

namespace davit {

struct OwnershipRecord {
  Strings gpus;  ///< those that DRA serves
  std::map<std::string, int> numbers;
};
DAVIT_JSON_STRUCT(OwnershipRecord, gpus, numbers)

namespace {

constexpr int kOwnershipFormat = 1;

/// In settle times, for a pod that the scheduler has just placed to reach Prepare.
constexpr int kDeparturePause = 5;

}  // namespace

GpuOwnership::GpuOwnership(Path file, std::chrono::milliseconds settle_time)
    : file_(std::move(file)), settle_time_(settle_time) {
  const auto stored = StateFile<OwnershipRecord>(file_, kOwnershipFormat).read().value_or(OwnershipRecord());
  for (const auto& id : stored.gpus) moves_.emplace(id, Move{Stage::kOffered});
  numbers_ = stored.numbers;
}

// It does not throw, as the device plugin must hear of each move. Claims keep their GPUs without it.
void GpuOwnership::save() {
  Strings served;
  for (const auto& [id, move] : moves_) {
    if (is_served(id)) served.push_back(id);
  }
  try {
    StateFile<OwnershipRecord>(file_, kOwnershipFormat).write({served, numbers_});
    write_fault_.clear();
  } catch (const Error& error) {
    write_fault_ = one_line(error);
  }
}

std::optional<GpuOwnership::Move> GpuOwnership::next(const std::string& id, std::optional<Move> move, bool is_wanted,
                                                     const Facts& facts) const {
  const auto claimed = facts.claimed.find(id);
  if (is_served(id) || claimed != facts.claimed.end()) {
    if (is_wanted) return Move{Stage::kOffered};
    if (claimed != facts.claimed.end()) return Move{Stage::kLeaving, facts.now, claimed->second};
    if (!facts.holders) return move;
    if (!move || move->stage != Stage::kLeaving || !facts.is_published) return Move{Stage::kLeaving, facts.now};
    if (facts.now < move->since + kDeparturePause * settle_time_) return Move{Stage::kLeaving, move->since};
    return std::nullopt;
  }
  if (!is_wanted || facts.cannot_publish) return std::nullopt;
  const auto& holders = facts.holders;
  if (!holders) return move;
  if (holders->contains(id)) return Move{Stage::kAwaited, facts.now, holders->at(id)};
  if (!move || move->stage != Stage::kArriving) return Move{Stage::kArriving, facts.now};
  return facts.can_publish && facts.now >= move->since + settle_time_ ? Move{Stage::kOffered} : move;
}

bool GpuOwnership::reconcile(const Facts& facts) {
  bool has_moved = false;
  auto wanted = facts.wanted;
  // Even if the file is lost and the Node's labels are not yet known.
  for (const auto& [id, claim] : facts.claimed) wanted.emplace(id, true);
  for (const auto& [id, is_wanted] : wanted) {
    const auto known = moves_.find(id);
    const auto before = known == moves_.end() ? std::nullopt : std::optional(known->second);
    const auto after = next(id, before, is_wanted, facts);
    has_moved |= before && after ? before->stage != after->stage : before || after;
    if (after) moves_.insert_or_assign(id, *after);
    if (!after) moves_.erase(id);
  }
  if (has_moved || !write_fault_.empty()) save();
  return has_moved;
}

void GpuOwnership::clear() {
  if (!std::exchange(moves_, {}).empty()) save();
}

Strings GpuOwnership::taken() const {
  Strings ids;
  for (const auto& [id, move] : moves_) {
    if (move.stage != Stage::kAwaited) ids.push_back(id);
  }
  return ids;
}

Users GpuOwnership::awaited() const {
  Users ids;
  for (const auto& [id, move] : moves_) {
    if (move.stage == Stage::kAwaited) ids[id] = "it is moving to DRA";
  }
  return ids;
}

bool GpuOwnership::is_offered(const std::string& id) const {
  return moves_.contains(id) && moves_.at(id).stage == Stage::kOffered;
}

bool GpuOwnership::is_served(const std::string& id) const {
  return moves_.contains(id) && moves_.at(id).stage >= Stage::kOffered;
}

bool GpuOwnership::is_moving() const {
  return std::ranges::any_of(
      moves_, [](const auto& item) { return item.second.stage != Stage::kOffered && item.second.user.empty(); });
}

std::string GpuOwnership::waits() const {
  Strings waits;
  for (const auto& [id, move] : moves_) {
    if (move.user.empty()) continue;
    waits.push_back(concat(id, " moves to ", move.stage == Stage::kAwaited ? "DRA" : "the device plugin", " once ",
                           move.user, " has ended"));
  }
  return join(waits, "; ");
}

void GpuOwnership::recall_numbers(std::map<std::string, int> published) {
  if (has_numbers() || published.empty()) return;
  numbers_ = std::move(published);
  save();
}

int GpuOwnership::number_of(const Gpu& gpu, const Host& host) {
  if (const auto known = numbers_.find(gpu.uuid); known != numbers_.end()) return known->second;
  const auto is_in_use = [&](int number) {
    return std::ranges::any_of(host.gpus, [&](const Gpu& other) {
      return numbers_.contains(other.uuid) && numbers_.at(other.uuid) == number;
    });
  };
  int number = gpu.minor.value_or(gpu.index);
  for (int lowest = 0; is_in_use(number); ++lowest) number = lowest;
  std::erase_if(numbers_, [&](const auto& item) { return item.second == number; });
  numbers_[gpu.uuid] = number;
  save();
  return number;
}

}  // namespace davit
