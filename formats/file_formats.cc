#include "formats/file_formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "formats/arrays/idx.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/safetensors.h"
#include "formats/compression/deflater.h"
#include "formats/compression/input_stream.h"
#include "formats/compression/zip.h"
#include "formats/image/image.h"
#include "formats/record/record_frame.h"
#include "formats/resolver/entries.h"
#include "formats/text/json/json_start.h"
#include "formats/torch/torch_file.h"
#include "storage/shard_names.h"

namespace tfkeep::formats {
namespace {

using namespace std::string_view_literals;
using enum FormatKind;

bool has_at(std::string_view head, std::size_t offset, std::string_view bytes) {
  return head.size() > offset && head.substr(offset).starts_with(bytes);
}

bool starts_like_records(std::string_view head) {
  return head.size() >= frame_header_size && frame_payload_size(bytes_of(head).data());
}

/// Decodes a raw Snappy block as far as a record's header, whose checksum is the only signature.
bool is_snappy_block_of_records(std::string_view block) {
  const auto take = [&]() -> std::size_t {
    if (block.empty()) return 0;
    return static_cast<unsigned char>(std::exchange(block, block.substr(1))[0]);
  };
  while (take() >= 0x80) continue;  // The block's size, as a varint.
  std::string plain;
  while (!block.empty() && plain.size() < frame_header_size) {
    const std::size_t tag = take();
    const std::size_t type = tag & 3;
    std::size_t size = (tag >> 2) + 1;
    if (type ==
        0) {  // Literal bytes. A size past 60 says how many bytes hold the real, larger one.
      for (std::size_t skipped = 60; skipped < size; ++skipped) take();
      for (; size > 0; --size) plain += static_cast<char>(take());
      continue;
    }
    const std::size_t distance = take();  // Of a copy; so near the start, one byte holds it.
    if (type == 1) size = (tag >> 2 & 7) + 4;
    if (type == 2) take();
    if (distance == 0 || distance > plain.size()) return false;
    for (; size > 0; --size) plain += plain[plain.size() - distance];
  }
  return starts_like_records(plain);
}

/// TensorFlow puts one 4-byte length before each block, and Hadoop two.
bool starts_like_snappy_records(std::string_view head) {
  return head.size() > 8 && head[0] == 0 &&
         (is_snappy_block_of_records(head.substr(4)) || is_snappy_block_of_records(head.substr(8)));
}

/// A marker, then the size of the schema and the offset of its root, which are both small.
bool starts_like_arrow_stream(std::string_view head) {
  return head.starts_with("\xff\xff\xff\xff") && has_at(head, 7, "\0"sv) &&
         has_at(head, 9, "\0\0\0"sv);
}

/// No encoding of text has this many zeros in a row, and the length of a damaged record does.
bool starts_like_binary(std::string_view head) {
  return head.substr(0, frame_header_size).find("\0\0\0\0"sv) != std::string_view::npos;
}

/// PyTorch's older layout. From protocol 4 on, a frame's length comes before the number.
bool starts_like_legacy_torch(std::string_view head) {
  return head.starts_with('\x80') &&
         (has_at(head, 2, torch_magic) || has_at(head, 11, torch_magic));
}

constexpr std::string_view unpack = "unpack it, or pipe it in";

constexpr FileFormat empty_file{.kind = Empty, .name = "an empty file"};
constexpr FileFormat gzipped_file{.name = "compressed with gzip", .remedy = "unpack it"};

/// A file has the format of the first row that fits.
constexpr FileFormat formats[] = {
    {.kind = Records,
     .name = "a TFRecord file",
     .suffixes = ".tfrecord .tfrecords .tfrec .tfr .record",
     .test = starts_like_records},
    {.name = "a TFRecord file compressed with Snappy",
     .suffixes = ".snappy",
     .test = starts_like_snappy_records,
     .remedy = "read it with the program that wrote it, as with tf.data.TFRecordDataset(path, "
               "'SNAPPY'), and write it plain or with gzip"},
    {.kind = Parquet, .name = "a Parquet file", .suffixes = ".parquet .pq", .starts = {"PAR1\x15"}},
    {.kind = Npy, .name = "a NumPy array", .suffixes = ".npy", .starts = {npy_magic}},
    {.kind = Safetensors,
     .name = "a safetensors file",
     .suffixes = ".safetensors",
     .test = starts_like_safetensors},
    {.kind = Idx,
     .name = "an IDX file",
     .test = [](std::string_view head) { return is_idx(bytes_of(head)); }},
    {.kind = Image,
     .name = "an image",
     // With those that cannot be read, so that they are refused and not passed over.
     .suffixes = ".jpg .jpeg .jfif .png .bmp .gif .webp .tif .tiff .heic .avif .ppm .pgm",
     .test = [](std::string_view head) { return image_format(bytes_of(head)).has_value(); }},
    {.name = "a Git LFS pointer",
     .starts = {"version https://git-lfs"},
     .remedy = "fetch the data with `git lfs pull`"},

    {.kind = ForeignFolder,
     .name = "a torch.distributed checkpoint",
     .suffixes = ".distcp",
     .remedy = "join it with torch.distributed.checkpoint.format_utils.dcp_to_torch_save, and save "
               "its tensors as safetensors"},
    {.kind = ForeignFolder,
     .name = "an Orbax checkpoint",
     .suffixes = "_checkpoint_metadata .ocdbt",
     .remedy = "restore it with orbax.checkpoint, and save its arrays as safetensors or npz"},
    {.kind = ForeignFolder,
     .name = "a Delta table",
     .suffixes = "_delta_log",
     .remedy = "its files include deleted rows, so load it in Spark with format(\"delta\"), and "
               "write it with format(\"tfkeep\")"},
    {.kind = ForeignFolder,
     .name = "a Hudi table",
     .suffixes = ".hoodie",
     .remedy = "its files include deleted rows, so load it in Spark with format(\"hudi\"), and "
               "write it with format(\"tfkeep\")"},

    {.name = "a program of torch.export",
     .suffixes = ".pt2",
     .zip_member = "/archive_format",
     .remedy = "load it with torch.export.load, and save its state_dict with torch.save"},
    {.kind = Torch, .name = "a PyTorch file", .suffixes = ".pt .pth", .zip_member = "data.pkl"},
    {.kind = Keras,
     .name = "a Keras model",
     .suffixes = ".keras",
     .zip_member = "model.weights.h5"},
    {.name = "a workbook or another Office document",
     .suffixes = ".xlsx",
     .zip_member = "[Content_Types].xml",
     .remedy = "save the sheet as CSV"},
    {.kind = Npz, .name = "an npz file", .suffixes = ".npz", .zip_member = ".npy"},
    {.kind = Npz, .name = "an npz file", .starts = {"PK\5\6", "PK\6\6"}},  // Without members.
    {.name = "a ZIP archive", .suffixes = ".zip", .starts = {"PK\3\4"}, .remedy = "unpack it"},

    {.kind = Torch, .name = "a PyTorch file", .test = starts_like_legacy_torch},
    {.name = "a Python pickle",
     .suffixes = ".pkl .pickle",
     .starts = {"\x80\x04\x95", "\x80\x05\x95"},
     .remedy = "load it in Python, and save it as npz, Parquet or CSV"},
    {.kind = Hdf5, .name = "an HDF5 file", .suffixes = ".h5 .hdf5", .starts = {"\x89HDF\r\n"}},
    {.name = "a GGUF model",
     .suffixes = ".gguf",
     .starts = {"GGUF\1\0"sv, "GGUF\2\0"sv, "GGUF\3\0"sv},
     .remedy = "llama.cpp and Python's gguf package read it"},
    {.name = "an ONNX model",
     .suffixes = ".onnx",
     .remedy = "read its weights with Python's onnx package, and save them as npz"},
    {.name = "a TensorFlow Lite model",
     .suffixes = ".tflite",
     .test = [](std::string_view head) { return has_at(head, 3, "\0TFL3"sv); },
     .remedy = "tf.lite.Interpreter reads it"},
    {.name = "an ArrayRecord or Riegeli file",
     .suffixes = ".array_record .arrayrecord .riegeli",
     .starts = {"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"},
     .remedy = "read it with Python's array_record package, and write its records with "
               "tfkeep.RecordWriter"},
    {.name = "an Arrow IPC or Feather file",
     .suffixes = ".arrow .arrows .feather",
     .test =
         [](std::string_view head) {
           return head.starts_with("ARROW1\0"sv) || starts_like_arrow_stream(head);
         },
     .remedy = "read it with pyarrow, and give it to tfkeep.write_examples or save it as Parquet"},
    {.name = "an Avro file",
     .suffixes = ".avro",
     .starts = {"Obj\1"},
     .remedy = "read it with Spark or fastavro, and save it as Parquet"},
    {.name = "an ORC file",
     .suffixes = ".orc",
     .remedy = "read it with Spark or pyarrow, and save it as Parquet"},
    {.name = "an Excel workbook",
     .suffixes = ".xls",
     .starts = {"\xd0\xcf\x11\xe0\xa1\xb1"},
     .remedy = "save it as CSV"},
    {.name = "an SQLite database",
     .suffixes = ".sqlite .sqlite3",
     .starts = {"SQLite format 3\0"sv},
     .remedy = "export a table as CSV with sqlite3"},
    {.name = "a tar archive",
     .suffixes = ".tar .tgz",
     .test =
         [](std::string_view head) {
           constexpr std::size_t magic_at = 257;
           return has_at(head, magic_at, "ustar\0"sv) || has_at(head, magic_at, "ustar  \0"sv);
         },
     .remedy = "unpack it with tar"},
    {.name = "a 7-Zip archive",
     .suffixes = ".7z",
     .starts = {"7z\xbc\xaf\x27\x1c"},
     .remedy = unpack},
    {.name = "compressed with bzip2",
     .suffixes = ".bz2",
     .test =
         [](std::string_view head) { return head.starts_with("BZh") && has_at(head, 4, "1AY&SY"); },
     .remedy = unpack},
    {.name = "compressed with xz", .suffixes = ".xz", .starts = {"\xfd\x37zXZ"}, .remedy = unpack},
    {.name = "compressed with Zstandard",
     .suffixes = ".zst",
     .starts = {"\x28\xb5\x2f\xfd"},
     .remedy = unpack},
    {.name = "compressed with LZ4",
     .suffixes = ".lz4",
     .starts = {"\x04\x22\x4d\x18"},
     .remedy = unpack},
    {.name = "XML",
     .suffixes = ".xml",
     .starts = {"<?xml"},
     .remedy = "it is not a table, so save its data as CSV"},
    {.name = "a web page",
     .starts = {"<!DOCTYPE ", "<!doctype ", "<html"},
     .remedy = "download the data itself"},

    {.kind = Unknown, .name = "binary data", .test = starts_like_binary},
    {.kind = Json, .name = "JSON", .suffixes = ".json .jsonl .ndjson", .test = starts_like_json},
    {.kind = Csv,
     .name = "CSV",
     .suffixes = ".csv .tsv",
     .test = [](std::string_view) { return true; }},
    {.kind = Text, .name = "text", .suffixes = ".txt .dat .data .tab .psv"},
};

/// The names in a ZIP archive. Of a pipe or a damaged archive, only the first is known, and the one
/// that the file's own name promises.
std::vector<std::string> zip_members(std::string_view head, const Path& path) {
  constexpr std::size_t name_size_at = 26;
  constexpr std::size_t name_at = 30;
  if (!head.starts_with("PK\3\4") || head.size() <= name_at) return {};
  std::vector<std::string> names;
  try {
    if (storage::is_file(path)) names = names_in_zip(*storage::open_file(path));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Corrupt && error.code() != ErrorCode::Truncated) throw;
    if (const FileFormat* const claimed = format_named(path))
      names.emplace_back(claimed->zip_member);
  }
  names.emplace_back(head.substr(name_at, load<std::uint16_t>(&head[name_size_at])));
  return names;
}

}  // namespace

Error FileFormat::refusal(const Path& path) const {
  if (is_checkpoint()) {
    return {ErrorCode::WrongKind, Location{path},
            fmt::format("this is {}, which is read as a checkpoint", name),
            "make an npz file of it with `tfkeep ckpt convert`"};
  }
  return {ErrorCode::WrongKind, Location{path},
          fmt::format("this is {}, which tfkeep does not read", name), std::string(remedy)};
}

const FileFormat* format_named(const Path& path) {
  std::string name = in_lower_case(storage::without_shard_numbers(path.filename().native()));
  if (compression_for_name(name) != Compression::None) name.resize(name.rfind('.'));
  const std::size_t dot = name.rfind('.');
  const std::string_view suffix = std::string_view(name).substr(dot == name.npos ? 0 : dot);
  // No static index of these, since a save may still be running while a program's statics go.
  for (const FileFormat& format : formats) {
    for (std::string_view rest = format.suffixes; !rest.empty();) {
      const std::string_view known = rest.substr(0, rest.find(' '));
      if (known == suffix) return &format;
      rest.remove_prefix(std::min(rest.size(), known.size() + 1));
    }
  }
  return nullptr;
}

const FileFormat& format_of(std::string_view head, const Path& path) {
  if (head.empty()) return empty_file;
  const std::vector<std::string> members = zip_members(head, path);
  return *std::ranges::find_if(formats, [&](const FileFormat& format) {
    if (format.test != nullptr) return format.test(head);
    if (!format.zip_member.empty()) {
      return std::ranges::any_of(
          members, [&](const std::string& name) { return name.ends_with(format.zip_member); });
    }
    if (format.starts[0].empty()) return format_named(path) == &format;
    return std::ranges::any_of(format.starts, [&](std::string_view start) {
      return !start.empty() && head.starts_with(start);
    });
  });
}

const FileFormat& format_of(const std::shared_ptr<File>& file) {
  std::array<std::byte, 1024> buffer{};
  InputStream stream(file);
  std::string_view head = text_of(Bytes(buffer).first(stream.read(buffer)));
  if (stream.compression() == Compression::None) return format_of(head, file->path());
  // Only a writer of records compresses nothing.
  if (starts_like_records(head) || (head.empty() && !stream.fault())) return formats[0];
  if (stream.compression() == Compression::Zlib)  // Or text that happens to start like it.
    return format_of(text_of(Bytes(buffer).first(file->read_at(0, buffer))), file->path());
  if (head.empty()) return *format_named(".csv");  // Its reader reports the damage.
  const FileFormat& format = format_of(head, file->path());
  const bool needs_seeking = format.kind == Parquet || format.kind == Npy || format.kind == Npz ||
                             format.is_checkpoint() || format.kind == Image;
  return needs_seeking ? gzipped_file : format;
}

void refuse_foreign_folder(const Path& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const FileFormat* const format = format_named(name);
    if (format != nullptr && format->kind == ForeignFolder) throw format->refusal(folder);
  }
}

void refuse_foreign(const Path& path) {
  if (storage::is_file(path)) {
    const FileFormat& format = format_of(storage::open_file(path));
    if (format.is_foreign()) throw format.refusal(path);
  }
  if (!storage::is_folder(path)) return;
  const std::vector<std::string> names = storage::names_in(path);
  refuse_foreign_folder(path, names);
  for (const std::string& name : names) {
    if (is_hidden(name)) continue;
    // A manager keeps each checkpoint in a folder of its own.
    storage::is_folder(path / name)
        ? refuse_foreign_folder(path / name, storage::names_in(path / name))
        : refuse_foreign(path / name);
  }
}

void require_name_fits(const Path& output, FormatKind written, std::string_view remedy) {
  const FileFormat* const claimed = format_named(output);
  if (claimed == nullptr || claimed->kind == written || claimed->kind == Text) return;
  throw Error(ErrorCode::InvalidArgument, Location{output},
              fmt::format("the name says that this is {}, which it would not be", claimed->name),
              std::string(remedy));
}

}  // namespace tfkeep::formats
