#include "checkpoints/save/model_folder_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "checkpoints/edit/derived_source.h"
#include "formats/arrays/file_piece.h"
#include "formats/resolver/entries.h"
#include "formats/resolver/model_folder.h"
#include "storage/output_folder.h"
#include "storage/own_input.h"

namespace tfkeep::checkpoints {
namespace {

bool ends_with_any(std::string_view name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](auto ending) { return name.ends_with(ending); });
}

/// For another runtime, which has all of the model in it.
bool is_exported_model(const Path& name) {
  return ends_with_any(name.native(), {".gguf", ".mlmodel", ".onnx", ".onnx_data", ".tflite"});
}

bool is_named_as_weights(const Path& name) {
  return is_exported_model(name) || name.filename().native().find(".index.") != std::string::npos ||
         ends_with_any(name.native(), {".bin", ".ckpt", ".h5", ".keras", ".msgpack", ".npz", ".ot",
                                       ".pt", ".pth", ".safetensors", ".weights.json"});
}

/// Unlike a small head that lies beside the model, as "sparse_linear.pt" does.
bool is_copy_of_the_model(const std::string& name) {
  const std::vector<std::string> words = name_words(name.substr(0, name.find('.')));
  return is_exported_model(name) ||
         (is_named_as_weights(name) && std::ranges::any_of(words, [](const std::string& word) {
            return word == "model" || word == "consolidated";
          }));
}

bool is_same_folder(const Path& one, const Path& other) {
  const auto real = [](const Path& folder) {
    return storage::store_of(folder).real_path(folder) / "";
  };
  return real(one) == real(other);
}

}  // namespace

ModelFolderOutput::ModelFolderOutput(const TensorSource& source, Path folder)
    : source_(source), folder_(std::move(folder)) {
  const Path& stored = source.origin().path;
  const std::string_view name = formats::written_weights_name(stored);
  weights_ = folder_ / (name.empty() ? "model.safetensors" : name);
  if (name.empty()) return;
  const Path input = storage::folder_of(stored);
  if (is_same_folder(input, folder_))
    throw storage::refusal_to_lose_input(input, "its weights and their configuration");
  const std::vector<std::string> names = storage::names_in(input);
  // Without these, "model.safetensors" may lie among anything.
  if (std::ranges::none_of(names, formats::describes_a_model)) return;
  input_ = input;
  for (const std::string& entry : names) sort_entry(entry);
}

void ModelFolderOutput::sort_entry(const std::string& name) {
  if (formats::is_tool_folder(name)) return;
  if (!storage::is_folder(input_ / name)) {
    if (formats::written_weights_name(name) == weights_.filename().native()) return;
    if (!formats::is_trainer_file(name) && is_named_as_weights(name) && !is_copy_of_the_model(name))
      unchanged_weights_.push_back(name);
    const bool is_unwanted = formats::is_trainer_file(name)
                                 ? source_.origin().is_stripped_of_optimizer
                                 : is_copy_of_the_model(name);
    return is_unwanted ? left_out_.push_back(name) : carried_.push_back(name);
  }
  if (is_same_folder(input_ / name, folder_)) return;
  std::vector<Path> files;
  storage::for_each_file(input_, name, [&](const Path& file) { files.push_back(file); });
  if (std::ranges::count(source_.origin().modules, name) != 0)
    std::erase_if(files, is_named_as_weights);
  if (std::ranges::any_of(files, is_named_as_weights)) return left_out_.push_back(name + '/');
  std::ranges::move(files, std::back_inserter(carried_));
}

std::vector<std::string> ModelFolderOutput::notes() const {
  if (input_.empty())
    return {"the input is no model folder, so it has no other files to carry over"};
  std::vector<std::string> notes{
      fmt::format("carried {} over", counted(carried_.size(), "other file"))};
  if (!left_out_.empty()) {
    constexpr std::size_t most = 6;
    notes.push_back(fmt::format(
        "left out {}{}",
        fmt::join(std::span(left_out_).first(std::min(most, left_out_.size())), ", "),
        left_out_.size() > most ? fmt::format(" and {} more", left_out_.size() - most) : ""));
  }
  for (const std::string& name : unchanged_weights_)
    notes.push_back(name + " is no part of the model's weights, and is copied as it is");
  return notes;
}

void ModelFolderOutput::add_other_file(const Path& from, const Path& name,
                                       storage::OutputFile file) const {
  std::map<DType, std::uint64_t> elements;
  // Keras's configuration has the dtypes that it computes in, whatever is stored.
  if (name == formats::model_config_name && weights_.extension() == ".safetensors") {
    for (const TensorInfo& tensor : source_.tensors()) {
      if (dtype_kind(tensor.dtype) == DTypeKind::Float && dtype_size(tensor.dtype) > 1)
        elements[tensor.dtype] += tensor.shape.element_count();
    }
  }
  if (elements.empty()) {
    const std::shared_ptr<const File> stored = storage::open_file(from / name);
    formats::copy_range({stored, 0, stored->size().value_or(0)},
                        [&](Bytes bytes) { file.append(bytes); });
  } else {
    std::set<DType> present;
    for (const auto& [dtype, count] : elements) present.insert(dtype);
    const DType main = std::ranges::max(present, {}, [&](DType dtype) { return elements[dtype]; });
    file.append(formats::with_dtype(from / name, main, present));
  }
  file.finish();
}

void ModelFolderOutput::write(const std::shared_ptr<const TensorSource>& tensors, bool replace,
                              const AddWeights& add_weights) const {
  storage::OutputFolder output(folder_, replace, "model");
  for (const Path& name : carried_) add_other_file(input_, name, output.add(name));
  // New weights for a model that is there must not leave its dtype false either.
  if (const Path config = formats::model_config_name;
      !output.has(config) && storage::is_file(folder_ / config))
    add_other_file(folder_, config, output.add(config));

  const std::vector<std::string>& modules = source_.origin().modules;
  std::map<std::string, std::vector<DerivedTensor>> by_folder{{"", {}}};
  for (const TensorInfo& tensor : tensors->tensors()) {
    const std::string scope = tensor.name.substr(0, tensor.name.find('/'));
    const bool is_modules = scope != tensor.name && std::ranges::count(modules, scope) != 0;
    DerivedTensor& copy =
        by_folder[is_modules ? scope : ""].emplace_back(DerivedTensor::copy_of(tensor));
    if (is_modules) copy.info.name.erase(0, scope.size() + 1);
  }
  for (auto& part : by_folder) {
    const Path subfolder = part.first;
    add_weights(*derive(tensors, std::move(part.second), tensors->origin().metadata),
                /*may_shard=*/subfolder.empty(),
                [&](const Path& name) { return output.add(subfolder / name); });
  }
  const bool had_weights =
      storage::is_folder(folder_) &&
      std::ranges::any_of(storage::names_in(folder_), [](const std::string& name) {
        return !formats::written_weights_name(name).empty();
      });
  // The library would prefer an old single file to new shards, and resume from an old state.
  output.commit([&](const Path& name, bool) {
    if (name.has_parent_path()) return false;
    return (had_weights && formats::is_trainer_file(name.native())) ||
           (formats::written_weights_name(name) == weights_.filename().native() &&
            name.native().find(".bin") == std::string::npos && !formats::is_variant(name));
  });
}

}  // namespace tfkeep::checkpoints
