#pragma once

#include <tfkeep/error.h>
#include <tfkeep/runtime.h>
#include <tfkeep/signatures.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace tfkeep {

struct PathInfo {
  std::filesystem::path path;
  /// "checkpoint", "SavedModel", "dataset", "log", "run folder", or, for what `records convert`
  /// takes, "table" or "images".
  std::string kind;

  struct Figure {
    std::string name;
    std::variant<std::uint64_t, std::string> value;
  };
  std::vector<Figure> figures;
  /// Of a SavedModel, unless its program is in text or damaged.
  std::optional<std::vector<TaggedGraph>> graphs;

  /// Whether checksums were verified. They are not past 8 GiB, or in a format that has none.
  bool verified = false;
  std::optional<Error> fault;
  /// Commands to try, as the words after "tfkeep".
  std::vector<std::vector<std::string>> next;
  /// What a run folder holds, or the splits of a dataset.
  std::vector<PathInfo> parts;

  [[nodiscard]] bool has_fault() const;
};

/// Says what a file, prefix or folder is. Throws NotFound, or WrongKind if tfkeep has no use for
/// it.
PathInfo describe_path(const std::filesystem::path& path, const Progress& progress = {});

}  // namespace tfkeep
