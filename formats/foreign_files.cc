#include "formats/foreign_files.h"

#include <fmt/core.h>

#include "base/bytes.h"

namespace tfkeep {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view save_as_csv = "save it as CSV";
constexpr std::string_view unpack = "unpack it, or pipe it in";
constexpr std::string_view save_as_parquet = "save it as Parquet or CSV";
constexpr std::string_view download = "download the data itself";

struct Signature {
  std::string_view start;
  std::string_view what;
  std::string_view remedy;
};

constexpr Signature signatures[] = {
    {"PK\3\4", "a workbook or a ZIP archive", "save the sheet as CSV, or unpack the archive"},
    {"\xd0\xcf\x11\xe0\xa1\xb1", "an Excel workbook", save_as_csv},
    {"SQLite format 3\0"sv, "an SQLite database", save_as_csv},
    {"BZh91AY&SY", "compressed with bzip2", unpack},
    {"\xfd\x37zXZ", "compressed with xz", unpack},
    {"\x28\xb5\x2f\xfd", "compressed with Zstandard", unpack},
    {"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", unpack},
    {"ARROW1\0"sv, "an Arrow or Feather file", save_as_parquet},
    {"Obj\1", "an Avro file", save_as_parquet},
    {"\x89HDF\r\n", "an HDF5 file", save_as_parquet},
    {"<?xml", "XML", save_as_csv},
    {"<!DOCTYPE ", "a web page", download},
    {"<!doctype ", "a web page", download},
    {"<html", "a web page", download},
    {"version https://git-lfs", "a Git LFS pointer", "fetch the data with `git lfs pull`"},
};

/// An npz file is a ZIP archive too, whose first member is an array.
bool is_npz(std::string_view head) {
  constexpr std::size_t name_size_at = 26;
  constexpr std::size_t name_at = 30;
  return head.starts_with("PK") && head.size() > name_at &&
         head.substr(name_at, load<std::uint16_t>(&head[name_size_at])).ends_with(".npy");
}

}  // namespace

std::optional<Error> foreign_file_error(std::string_view head, const std::filesystem::path& path) {
  for (const auto& [start, what, remedy] : signatures) {
    if (!head.starts_with(start) || is_npz(head)) continue;
    return Error(ErrorCode::WrongKind, Location{path},
                 fmt::format("this is {}, which tfkeep does not read", what), std::string(remedy));
  }
  return std::nullopt;
}

}  // namespace tfkeep
