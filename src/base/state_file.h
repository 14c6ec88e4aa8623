#pragma once

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"

namespace davit {

/// Whether a read failed for a reason that says nothing of the file, such as a lack of descriptors.
bool is_passing(const Error& error);

/// The part of StateFile that does not depend on its type.
class StateDocument {
 public:
  StateDocument(Path path, int format, Durability durability = Durability::kSynced)
      : path_(std::move(path)), format_(format), durability_(durability) {}

  const Path& path() const { return path_; }

  /// Whether a later davit wrote the file.
  bool is_later() const;

  /// Renames the file to PATH.SUFFIX, and logs why.
  void move_aside(std::string_view suffix, std::string_view why) const;

 protected:
  /// Null if there is no such document.
  Json read_members() const;
  void write_members(const Json& members) const;

 private:
  Path path_;
  int format_;
  Durability durability_;
};

/// A file of davit's own state: a JSON object with T's members, and its version under `format`.
template <typename T>
class StateFile : public StateDocument {
 public:
  using StateDocument::StateDocument;

  /// Nothing if the file is missing, damaged, of another format, or not this user's to read. A passing failure is an
  /// Error, so that state is never taken for lost and written anew.
  std::optional<T> read() const {
    const auto members = read_members();
    try {
      if (!members.is_null()) return std::optional<T>(std::in_place, members.template get<T>());
    } catch (const Json::exception&) {  // it is damaged
    }
    return std::nullopt;
  }

  /// Does nothing if the file already holds that value. A file of a later format is first set aside.
  void write(const T& value) const { write_members(Json(value)); }
};

/// A record of what running containers have is kept twice. The backup lies by their CDI specs, and lasts as long.
inline Path backup_of(const Path& record, const Path& spec_dir) {
  return concat(spec_dir, "/.davit-records/", name_of(record));
}

}  // namespace davit
