#pragma once

// A reset, a change of MIG mode and unloading the module all fail while anything has the driver open. These two let one
// process make the others of davit's let go. Both end with their process.

#include "base/fd.h"
#include "host/settings.h"

namespace davit {

/// While one exists, no DriverLock is granted. Making one waits for those that were. Several may exist at once.
class DriverPause {
 public:
  explicit DriverPause(const Settings& settings);
  ~DriverPause();

 private:
  Fd file_;
};

/// Held by background work for as long as its child has the driver open. A user other than root is never refused.
class DriverLock {
 public:
  explicit DriverLock(const Settings& settings);
  ~DriverLock();

  /// False while there is a pause; the holder must then let go.
  bool is_granted() const;

 private:
  Fd file_;
};

/// The file behind both. Its content changes when a pause begins.
Path driver_lock_path(const Settings& settings);

/// A shared lock on one byte of a file, which belongs to the descriptor; and whether another descriptor has one.
bool share_byte(const Fd& file, off_t byte);
bool is_byte_shared(const Fd& file, off_t byte);

}  // namespace davit
