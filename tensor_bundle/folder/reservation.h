#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "storage/store.h"

namespace tfkeep::tensor_bundle {

/// A checkpoint's number, from the start of its save until it is on record. Meanwhile no other
/// save, in any process, is given that number, and no manager deletes that checkpoint.
class Reservation {
 public:
  /// Takes `stem`-`number`, or without one the first number above both `counter` and all that are
  /// present or reserved.
  Reservation(const Path& stem, std::optional<std::int64_t> number, std::int64_t counter);

  [[nodiscard]] const Path& prefix() const noexcept { return prefix_; }
  [[nodiscard]] std::int64_t number() const noexcept { return number_; }
  /// Whether a checkpoint had this prefix already.
  [[nodiscard]] bool is_replacement() const noexcept { return is_replacement_; }

 private:
  std::unique_ptr<storage::NameHold> hold_;
  std::int64_t number_ = 0;
  Path prefix_;
  bool is_replacement_ = false;
};

}  // namespace tfkeep::tensor_bundle
