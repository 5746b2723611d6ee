#include "records/input_files.h"

#include <fmt/core.h>
#include <fnmatch.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "formats/foreign_files.h"
#include "formats/idx.h"
#include "formats/image.h"
#include "formats/input_stream.h"
#include "formats/json_start.h"
#include "formats/record_frame.h"
#include "records/shard_names.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;
using namespace std::string_view_literals;

/// Text that lies beside data, and would pass for a table of one column or a row of JSON.
bool is_named_like_notes(const Path& file) {
  constexpr std::string_view suffixes[] = {".md",  ".rst",  ".py",    ".sh",     ".ipynb", ".yaml",
                                           ".yml", ".toml", ".names", ".sha256", ".md5"};
  constexpr std::string_view stems[] = {"README", "readme", "LICENSE", "dataset_info",
                                        "dataset_infos"};
  return std::ranges::count(suffixes, file.extension().string()) != 0 ||
         std::ranges::count(stems, file.stem().string()) != 0;
}

std::vector<Path> files_of_folder(const Path& folder, std::vector<std::string>& notices) {
  std::vector<std::pair<Path, InputFormat>> found;
  std::array<std::size_t, static_cast<int>(InputFormat::Unknown) + 1> counts{};
  for (const std::string& name : file_system().list(folder)) {
    if (is_bookkeeping(name)) continue;
    const Path path = folder / name;
    InputFormat format = InputFormat::Unknown;
    if (is_named_like_records(path) && !is_folder(path)) {
      format = InputFormat::Records;
    } else if (is_file(path)) {
      format = detect_format(file_system().open(path));
      const bool is_text = format == InputFormat::Table || format == InputFormat::Json;
      if (is_text && is_named_like_notes(path)) format = InputFormat::Unknown;
    }
    found.emplace_back(path, format);
    if (format != InputFormat::Empty && format < InputFormat::Foreign)
      ++counts[static_cast<int>(format)];
  }
  const auto* const most = std::ranges::max_element(counts);
  if (*most == 0) {
    throw Error(ErrorCode::NotFound, Location{folder}, "the folder holds no data files",
                "name the files, or the folder that they are in");
  }
  const InputFormat wanted = counts[static_cast<int>(InputFormat::Records)] != 0
                                 ? InputFormat::Records
                                 : static_cast<InputFormat>(most - counts.begin());
  std::vector<Path> files;
  std::vector<Path> others;
  for (const auto& [path, format] : found) {
    const bool is_empty_shard =
        format == InputFormat::Empty && ShardName::parse(path.filename().string());
    (format == wanted || is_empty_shard ? files : others).push_back(path);
  }
  if (!others.empty()) {
    notices.push_back(fmt::format("{}: read its {} files and passed over {}, such as {}",
                                  folder.string(), format_name(wanted),
                                  counted(others.size(), "other entry", "other entries"),
                                  quote(others[0].filename().string())));
  }
  return files;
}

std::vector<Path> files_matching(const Path& name) {
  const std::string pattern = name.filename().string();
  const std::optional<ShardName> set = ShardName::parse_set(pattern);
  std::vector<Path> files;
  if (!is_folder(folder_of(name))) return files;
  for (const std::string& entry : file_system().list(folder_of(name))) {
    const std::optional<ShardName> shard = ShardName::parse(entry);
    const bool matches = set ? shard && shard->stem == set->stem && shard->count == set->count &&
                                   shard->suffix == set->suffix
                             : fnmatch(pattern.c_str(), entry.c_str(), FNM_PERIOD) == 0 ||
                                   (shard && shard->stem + shard->suffix == pattern);
    if (matches && !is_folder(name.parent_path() / entry))
      files.push_back(name.parent_path() / entry);
  }
  return files;
}

}  // namespace

std::string_view format_name(InputFormat format) {
  constexpr std::string_view names[] = {"empty", "TFRecord", "CSV",   "JSON",    "Parquet", "npy",
                                        "npz",   "IDX",      "image", "foreign", "unknown"};
  return names[static_cast<int>(format)];
}

InputFormat detect_format(const std::shared_ptr<File>& file) {
  std::array<std::byte, 1024> buffer{};
  InputStream stream(file);
  std::string_view head = text_of(Bytes(buffer).first(stream.read(buffer)));
  const bool is_plain = stream.compression() == Compression::None;
  if (head.size() >= frame_header_size && frame_payload_size(buffer.data()))
    return InputFormat::Records;
  if (head.empty() && !stream.fault()) return is_plain ? InputFormat::Empty : InputFormat::Records;
  if (stream.compression() == Compression::Zlib) {  // Or text that happens to start like it.
    head = text_of(Bytes(buffer).first(file->read_at(0, buffer)));
  }
  if (foreign_file_error(head, {})) return InputFormat::Foreign;
  if (is_idx(bytes_of(head))) return InputFormat::Idx;
  if (is_plain && image_format(bytes_of(head))) return InputFormat::Image;
  if (is_plain && head.starts_with("PAR1\x15")) return InputFormat::Parquet;
  if (is_plain && head.starts_with("\x93NUMPY")) return InputFormat::Npy;
  if (is_plain && (head.starts_with("PK\3\4") || head.starts_with("PK\5\6")))
    return InputFormat::Npz;
  // No encoding of text has this many zeros in a row, and a short length does.
  if (head.substr(0, frame_header_size).find("\0\0\0\0"sv) != std::string_view::npos)
    return InputFormat::Unknown;
  return starts_like_json(head) ? InputFormat::Json : InputFormat::Table;
}

bool is_named_like_records(const Path& file) {
  const std::string name = file.filename().string();
  const std::optional<ShardName> shard = ShardName::parse(name);
  const Path suffix = (file.extension() == ".gz" ? file.stem() : file).extension();
  return (shard && (shard->suffix.empty() || shard->suffix == ".gz")) || suffix == ".tfrecord" ||
         suffix == ".tfrecords" || suffix == ".tfrec" || suffix == ".tfr" || suffix == ".record";
}

bool is_bookkeeping(std::string_view name) {
  return name.starts_with('.') || name == "_SUCCESS" || name == "_metadata" ||
         name == "_common_metadata" || name == "Thumbs.db" || name == "__MACOSX";
}

std::vector<Path> expand_name(const Path& name, std::vector<std::string>& notices) {
  const FileKind kind = name == "-" ? FileKind::Other : file_system().status(name).kind;
  if (kind == FileKind::Regular || kind == FileKind::Other) return {name};
  const std::vector<Path> files =
      kind == FileKind::Folder ? files_of_folder(name, notices) : files_matching(name);
  if (files.empty()) {
    throw Error(ErrorCode::NotFound, Location{name}, "no such file, and nothing matches it",
                "check the path");
  }
  require_whole_sets(files);
  return files;
}

}  // namespace tfkeep
