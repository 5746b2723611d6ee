#include "formats/resolver/model_folder.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <map>

#include "storage/shard_names.h"
#include "storage/store.h"

namespace tfkeep::formats {
namespace {

constexpr const char* trainer_state_name = "trainer_state.json";
constexpr std::uint64_t largest_model_json = std::uint64_t{128} << 20;

struct StandardWeights {
  std::string_view name;
  std::string_view part;  ///< Those of one part are copies of each other.
  std::string_view written;
};

/// In the order in which their libraries prefer them.
constexpr StandardWeights standard_weights[] = {
    {"model.safetensors", "model", "model.safetensors"},
    {"pytorch_model.bin", "model", "model.safetensors"},
    {"model.weights.h5", "model", "model.weights.h5"},
    {"model.weights.json", "model", "model.weights.h5"},
    {"tf_model.h5", "model", ""},
    {"diffusion_pytorch_model.safetensors", "diffusion", "diffusion_pytorch_model.safetensors"},
    {"diffusion_pytorch_model.bin", "diffusion", "diffusion_pytorch_model.safetensors"},
    {"adapter_model.safetensors", "adapter", "adapter_model.safetensors"},
    {"adapter_model.bin", "adapter", "adapter_model.safetensors"}};

/// "model.fp16.safetensors" is a variant of "model.safetensors".
std::string without_variant(std::string name) {
  for (const std::string_view variant : {".fp16.", ".bf16.", ".fp32."}) {
    if (const std::size_t at = name.find(variant); at != std::string::npos)
      name.erase(at, variant.size() - 1);
  }
  return name;
}

const StandardWeights* standard_weights_of(const Path& file) {
  std::string name = storage::without_shard_numbers(without_variant(file.filename()));
  if (constexpr std::string_view index = ".index.json"; name.ends_with(index))
    name.resize(name.size() - index.size());
  const auto* const found = std::ranges::find(standard_weights, name, &StandardWeights::name);
  return found != std::end(standard_weights) ? found : nullptr;
}

constexpr const char* config_names[] = {model_config_name, "adapter_config.json"};

/// Calls `visit(key, rest, depth)` for each member of the JSON, where `rest` starts with its value.
/// A parser would refuse the NaN and Infinity that Python writes, and would not keep the layout.
void for_each_member(std::string_view json,
                     const std::function<void(std::string_view, std::string_view, int)>& visit) {
  constexpr std::string_view spaces = " \t\r\n";
  int depth = 0;
  for (std::size_t at = 0; at < json.size(); ++at) {
    if (json[at] == '{') ++depth;
    if (json[at] == '}') --depth;
    if (json[at] != '"') continue;
    const std::size_t start = ++at;
    while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
    const std::size_t colon = json.find_first_not_of(spaces, at + 1);
    if (colon == std::string_view::npos || json[colon] != ':') continue;
    const std::size_t value = std::min(json.find_first_not_of(spaces, colon + 1), json.size());
    visit(json.substr(start, at - start), json.substr(value), depth);
  }
}

}  // namespace

std::string_view written_weights_name(const Path& file) {
  const StandardWeights* const standard = standard_weights_of(file);
  return standard != nullptr ? standard->written : std::string_view();
}

bool is_variant(const Path& file) { return without_variant(file.filename()) != file.filename(); }

std::vector<std::string> listed_modules(const Path& folder) {
  const Path list = folder / "modules.json";
  std::vector<std::string> subfolders;
  if (!storage::is_file(list)) return subfolders;
  for_each_member(storage::read_file(list, largest_model_json),
                  [&](std::string_view key, std::string_view rest, int depth) {
                    if (depth != 1 || key != "path" || !rest.starts_with('"')) return;
                    const std::string name(rest.substr(1, rest.find('"', 1) - 1));
                    if (!name.empty() && name[0] != '.' && name.find('/') == std::string::npos)
                      subfolders.push_back(name);
                  });
  return subfolders;
}

bool describes_a_model(std::string_view name) {
  return name == trainer_state_name || std::ranges::count(config_names, name) != 0;
}

bool is_trainer_file(std::string_view name) {
  constexpr std::string_view whole[] = {"training_args.bin", trainer_state_name, "scaler.pt",
                                        "scheduler.pt",      "scheduler.bin",    "optimizer.pt",
                                        "optimizer.bin",     "sampler.bin"};
  // These are numbered by process, or by optimizer.
  constexpr std::string_view numbered[] = {"rng_state", "random_states_", "custom_checkpoint_",
                                           "optimizer_", "scheduler_"};
  const Path suffix = Path(name).extension();
  const bool is_pickled =
      suffix == ".pt" || suffix == ".pth" || suffix == ".bin" || suffix == ".pkl";
  return std::ranges::count(whole, name) != 0 ||
         (is_pickled &&
          std::ranges::any_of(numbered, [&](auto start) { return name.starts_with(start); }));
}

void drop_side_files(const std::vector<std::string>& names, std::set<Path>& checkpoints) {
  const auto has = [&](std::string_view name) { return std::ranges::count(names, name) != 0; };
  const bool has_config = std::ranges::any_of(config_names, has);
  std::map<std::string_view, Path> preferred;
  const auto rank = [](const Path& file) {
    const StandardWeights* const standard = standard_weights_of(file);
    return std::tuple(is_variant(file), standard, file.filename() != standard->name);
  };
  for (const Path& file : checkpoints) {
    const StandardWeights* const standard = standard_weights_of(file);
    if (standard == nullptr) continue;
    Path& best = preferred.try_emplace(standard->part, file).first->second;
    if (rank(file) < rank(best)) best = file;
  }
  if (!has_config && preferred.empty() && !has(trainer_state_name)) return;
  std::erase_if(checkpoints, [&](const Path& file) {
    const StandardWeights* const standard = standard_weights_of(file);
    if (standard == nullptr) return is_trainer_file(file.filename().native());
    const Path& best = preferred[standard->part];
    return best != file && (has_config || (standard->name.ends_with(".bin") &&
                                           standard_weights_of(best) != standard));
  });
}

std::optional<Path> model_weights_among(const std::vector<Path>& checkpoints) {
  if (std::ranges::count_if(checkpoints, standard_weights_of) != 1) return std::nullopt;
  const Path& weights = *std::ranges::find_if(checkpoints, standard_weights_of);
  const auto is_beside = [&](const char* name) {
    return storage::is_file(weights.parent_path() / name);
  };
  const bool is_described =
      std::ranges::any_of(config_names, is_beside) || is_beside(trainer_state_name);
  return is_described ? std::optional(weights) : std::nullopt;
}

std::optional<std::int64_t> trainer_step(const Path& weights) {
  const Path state = weights.parent_path() / trainer_state_name;
  if (standard_weights_of(weights) == nullptr || !storage::is_file(state)) return std::nullopt;
  std::optional<std::int64_t> step;
  for_each_member(storage::read_file(state, largest_model_json),
                  [&](std::string_view key, std::string_view rest, int depth) {
                    if (depth != 1 || key != "global_step") return;
                    std::int64_t number = 0;
                    const auto [end, fault] = std::from_chars(rest.begin(), rest.end(), number);
                    if (fault == std::errc{} && end != rest.end()) step = number;
                  });
  return step;
}

std::string with_dtype(const Path& config, DType main, const std::set<DType>& present) {
  const std::string text = storage::read_file(config, largest_model_json);
  std::string result;
  std::size_t copied = 0;
  for_each_member(text, [&](std::string_view key, std::string_view rest, int depth) {
    if ((key != "dtype" && key != "torch_dtype") || !rest.starts_with('"')) return;
    const std::string_view old = rest.substr(1, rest.find('"', 1) - 1);
    const auto is_named = [&](DType dtype) { return old.ends_with(dtype_name(dtype)); };
    constexpr DType loadable[] = {DType::BFloat16, DType::Float16, DType::Float32, DType::Float64};
    const DType* const stated = std::ranges::find_if(loadable, is_named);
    if (stated == std::end(loadable) || (depth > 1 && present.contains(*stated))) return;
    const auto start = static_cast<std::size_t>(old.data() - text.data());
    result.append(text, copied, start - copied).append(dtype_name(main));
    copied = start + old.size();
  });
  return result.append(text, copied);
}

}  // namespace tfkeep::formats
