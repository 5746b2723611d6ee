#include <algorithm>
#include <utility>

#include "base/tensor/tensor_scan.h"
#include "base/text.h"
#include "formats/arrays/metadata_json.h"
#include "formats/arrays/npy.h"
#include "formats/keras/hdf5_module.h"
#include "formats/keras/keras_files.h"

namespace tfkeep::formats {
namespace {

/// HDF5 would tidy some names into others, and a group cannot be a dataset too.
void require_hdf5_name(const TensorSource& source, const TensorInfo& tensor, const Path& path) {
  require_text_name(tensor, path);
  const std::string& name = tensor.name;
  const std::string enclosed = '/' + name + '/';
  bool fits = name != "vars" && enclosed.find("//") == std::string::npos &&
              enclosed.find("/./") == std::string::npos &&
              std::cmp_less_equal(std::ranges::count(name, '/'), deepest_hdf5_nesting);
  std::string reason;
  for (std::size_t end = name.find('/'); fits && end != std::string::npos;
       end = name.find('/', end + 1)) {
    fits = source.find(name.substr(0, end)) == nullptr;
    if (!fits) reason = " beside " + quote(name.substr(0, end));
  }
  if (fits) return;
  throw Error(ErrorCode::Unsupported, Location{path},
              "this format cannot hold a tensor named " + quote(name) + reason,
              "give it another name (--rename), or write safetensors");
}

std::vector<std::string> dataset_strings(const TensorSource& source, const TensorInfo& tensor,
                                         const Path& path) {
  const Tensor values = source.read(tensor.name);
  for (const std::string& text : values.strings()) {
    if (text.find('\0') == std::string::npos) continue;
    throw Error(
        ErrorCode::Unsupported, Location{path},
        "tensor " + quote(tensor.name) + " has a zero byte, which this format's text cannot",
        "leave it out (--exclude), or write safetensors");
  }
  return {values.strings().begin(), values.strings().end()};
}

void append_frame(const Hdf5Frame& frame, std::uint64_t begin, std::uint64_t end,
                  const std::function<void(Bytes)>& append) {
  constexpr std::size_t page_size = Hdf5Frame::page_size;
  static constexpr std::byte zeros[page_size] = {};
  while (begin < end) {
    const auto page = frame.pages.find(begin / page_size);
    const Bytes rest = (page != frame.pages.end() ? bytes_of(page->second) : Bytes(zeros))
                           .subspan(begin % page_size);
    append(rest.first(std::min<std::uint64_t>(rest.size(), end - begin)));
    begin += rest.size();
  }
}

}  // namespace

bool fits_keras_file(const TensorInfo& tensor) {
  // Other strings, such as an object graph, are not text.
  if (tensor.dtype == DType::String) return keras_layer_of(tensor.name).has_value();
  return tensor.dtype == DType::BFloat16 || npy_descr(tensor.dtype).has_value();
}

struct KerasWeights::Layout {
  const TensorSource& source;
  Hdf5Frame frame;
  /// Those with numbers, in the order of the file.
  std::map<std::uint64_t, const TensorInfo*> by_offset;
};

KerasWeights::KerasWeights(const TensorSource& source, const TensorGroup& tensors, const Path& path)
    : layout_(new Layout{source}) {
  const TensorSource::Origin& origin = source.origin();
  Hdf5Contents contents;
  for (const TensorInfo* tensor : tensors) {
    require_hdf5_name(source, *tensor, path);
    contents.datasets.push_back({tensor->name, tensor->dtype, tensor->shape});
    if (tensor->dtype == DType::String)
      contents.datasets.back().strings = dataset_strings(source, *tensor, path);
    const std::string_view layer = keras_layer_of(tensor->name).value_or("");
    // The names of the layers around it too, such as of the LSTM that has this cell.
    for (std::size_t end = layer.size(); end != 0 && end != std::string_view::npos;
         end = layer.rfind('/', end - 1)) {
      const auto named = origin.layer_names.find(layer.substr(0, end));
      if (named != origin.layer_names.end()) contents.layer_names.insert(*named);
    }
  }
  if (is_worth_keeping(origin.metadata)) contents.metadata = metadata_text(origin.metadata);
  with_hdf5([&](Hdf5Module& hdf5) { layout_->frame = hdf5.lay_out(contents, path); });
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (const auto offset = contents.datasets[index].offset)
      layout_->by_offset.emplace(*offset, tensors[index]);
  }
}

KerasWeights::~KerasWeights() = default;

std::uint64_t KerasWeights::size() const { return layout_->frame.size; }

void KerasWeights::write(const Progress& progress, const std::function<void(Bytes)>& append) const {
  TensorGroup tensors;
  std::vector<std::uint64_t> offsets;
  for (const auto& [offset, tensor] : layout_->by_offset) {
    offsets.push_back(offset);
    tensors.push_back(tensor);
  }
  std::uint64_t written = 0;
  TensorScan scan = TensorScan::of(layout_->source, tensors);
  scan.progress = progress;
  scan.merge = [&](ScanChunk& chunk) {
    if (chunk.first == 0) {
      append_frame(layout_->frame, written, offsets[chunk.item], append);
      written = offsets[chunk.item] + tensors[chunk.item]->bytes;
    }
    append(chunk.values[0].bytes());
  };
  scan.run();
  append_frame(layout_->frame, written, size(), append);
}

}  // namespace tfkeep::formats
