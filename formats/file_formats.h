#pragma once

// The table of formats: those that tfkeep reads, and those that it only knows by name.

#include <tfkeep/error.h>

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/store.h"

namespace tfkeep::formats {

/// Which of tfkeep's readers a format needs.
enum class FormatKind {
  Empty,
  Records,
  Csv,
  Json,
  Text,  ///< Only of a name, such as "a.txt", that may be a table's or anything else's.
  Parquet,
  Npy,
  Npz,
  Idx,
  Safetensors,
  Torch,
  Hdf5,
  Keras,
  Image,
  Foreign,        ///< None; the row's remedy says what reads it.
  ForeignFolder,  ///< Likewise, and the folder that holds such an entry is of that format.
  Unknown
};

struct FileFormat {
  FormatKind kind = FormatKind::Foreign;
  std::string_view name;  ///< Follows "this is".
  /// How its names end, in lower case and with spaces between. They identify a file only if the
  /// format has no signature.
  std::string_view suffixes;

  // The signature is one of these three.
  std::array<std::string_view, 4> starts;
  bool (*test)(std::string_view head) = nullptr;
  std::string_view zip_member;  ///< How the name of some member ends.

  std::string_view remedy;

  [[nodiscard]] bool is_foreign() const {
    return kind == FormatKind::Foreign || kind == FormatKind::ForeignFolder;
  }
  [[nodiscard]] bool is_checkpoint() const {
    return kind >= FormatKind::Safetensors && kind <= FormatKind::Keras;
  }
  [[nodiscard]] bool holds_no_rows() const { return is_foreign() || is_checkpoint(); }
  /// For a foreign format, or for a checkpoint in place of a dataset.
  [[nodiscard]] Error refusal(const Path& path) const;
};

/// The format of a regular file's content, after any decompression.
const FileFormat& format_of(const std::shared_ptr<File>& file);
/// The same for a file or stream whose content starts with `head`.
const FileFormat& format_of(std::string_view head, const Path& path);

/// The format that a name claims, apart from shard numbers and compression; null if none.
const FileFormat* format_named(const Path& path);

/// Throws if one of a folder's `names` shows that all of it has a foreign format.
void refuse_foreign_folder(const Path& folder, const std::vector<std::string>& names);

/// Throws if `path` is a file of a foreign format, or a folder that holds one. It is for a reader
/// that has found nothing of its own there.
void refuse_foreign(const Path& path);

/// Throws InvalidArgument if the name of an output claims another format than `written`.
void require_name_fits(const Path& output, FormatKind written, std::string_view remedy);

/// Whether TensorBoard reads a file of this name.
inline bool is_event_file_name(std::string_view name) {
  return name.find("tfevents") != std::string_view::npos && !name.ends_with(".profile-empty");
}

}  // namespace tfkeep::formats
