#pragma once

// What the fuzz targets share. scripts/fuzz runs them under libFuzzer, and replay_test.cc runs
// their seeds and testdata/findings/ as ordinary tests.

#include <tfkeep/error.h>
#include <tfkeep/tensor_source.h>

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "tests/support/support.h"

namespace tfkeep::fuzz {

using Path = std::filesystem::path;
using Strings = std::vector<std::string>;

struct Target {
  /// Any exception that escapes is a finding. `folder` is empty at each call.
  void (*run)(std::string_view input, const Path& folder);
  /// The inputs to be made from a real file, which may be of any kind.
  Strings (*seeds_from)(const Path& file) = nullptr;
  Strings written_seeds;

  /// The written seeds, and those from the files below `folder`.
  [[nodiscard]] Strings seeds(const Path& folder) const;
  void run_in_new_folder(std::string_view input) const;
};

std::map<std::string, Target>& targets();

/// A target's file defines one of these, under the file's own name.
struct Registration {
  Registration(const char* name, Target target) { targets().emplace(name, std::move(target)); }
};

/// Throws std::logic_error unless the property holds.
void require(bool holds, const char* property);

/// Runs `action`, which may refuse its input with an Error.
std::optional<Error> refusal_of(const std::function<void()>& action);

/// Takes the first byte off an input, to choose among ways of using the rest.
unsigned take_choice(std::string_view& input);

/// An input can hold several parts, so that a target can put checksums around each.
Strings parts_of(std::string_view input);
std::string joined(const Strings& parts);

/// A record with both of its checksums.
std::string framed(std::string_view payload);
/// The payloads of a record file or log, as far as it is one.
Strings payloads_in(const Path& file);
/// The keys and values of a sorted table in turn, as far as it is one; and back.
Strings keys_and_values_in(const Path& file);
std::string table_of(const std::map<std::string, std::string>& records);

/// Requires that every way of reading a tensor file gives the same elements, or fails alike.
void read_every_way(const Path& path);

}  // namespace tfkeep::fuzz
