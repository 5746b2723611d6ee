#include "tests/fuzz/target.h"

#include <fmt/format.h>
#include <tfkeep/record_reader.h>
#include <tfkeep/tensor_catalog.h>
#include <tfkeep/tensor_files.h>

#include <algorithm>
#include <stdexcept>

#include "formats/record/record_frame.h"
#include "formats/sorted_table/sorted_table.h"
#include "tests/support/faulty_files.h"

namespace tfkeep::fuzz {
namespace {

using namespace formats;

constexpr std::string_view separator = "<|>";
constexpr std::size_t longest_seed = 8192;

bool have_same_elements(const Tensor& left, const Tensor& right) {
  return left.holds_strings() ? std::ranges::equal(left.strings(), right.strings())
                              : std::ranges::equal(left.bytes(), right.bytes());
}

void read_tensor_every_way(const TensorSource& source, const TensorInfo& tensor, bool is_sound) {
  Tensor whole;
  require(refusal_of([&] { whole = source.read(tensor.name); }).has_value() != is_sound,
          "read() fails where verify() does");
  if (!is_sound || whole.element_count() == 0) return;
  require(have_same_elements(whole, source.map(tensor.name)), "map() agrees with read()");
  require(have_same_elements(whole, source.read_slice(tensor.name, Slice::all_of(tensor.shape))),
          "read_slice() agrees with read()");
  const std::uint64_t middle[] = {whole.element_count() / 2};
  require(
      have_same_elements(whole.flat_range(middle[0], 1), source.read_elements(tensor.name, middle)),
      "read_elements() agrees with read()");
}

}  // namespace

std::map<std::string, Target>& targets() {
  static std::map<std::string, Target> all;
  return all;
}

Strings Target::seeds(const Path& folder) const {
  Strings all = written_seeds;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (seeds_from == nullptr || !entry.is_regular_file()) continue;
    for (const std::string& seed : seeds_from(entry.path()))
      all.push_back(seed.substr(0, longest_seed));
  }
  return all;
}

void Target::run_in_new_folder(std::string_view input) const {
  const test::ScopedThreadCount threads(1);
  const test::TempFolder folder;
  const test::FaultyFiles files([&](const test::FileCall& call) {
    // An input may name any path. Scratch files lie beside the folder.
    if (call.path.empty() ||
        call.path.lexically_normal().native().starts_with(folder.path().parent_path().native()))
      return;
    require(call.name == "status" || call.name == "open" || call.name == "list",
            "an input never chooses where to write");
    test::fail_call(call);
  });
  run(input, folder.path());
}

void require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(std::string("it does not hold that ") + property);
}

std::optional<Error> refusal_of(const std::function<void()>& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

unsigned take_choice(std::string_view& input) {
  if (input.empty()) return 0;
  return static_cast<unsigned char>(std::exchange(input, input.substr(1)).front());
}

Strings parts_of(std::string_view input) {
  Strings parts;
  for (std::size_t at = 0; at <= input.size(); at += parts.back().size() + separator.size())
    parts.emplace_back(input.substr(at, input.find(separator, at) - at));
  return parts;
}

std::string joined(const Strings& parts) { return fmt::format("{}", fmt::join(parts, separator)); }

std::string framed(std::string_view payload) {
  std::string frame(payload.size() + frame_overhead, '\0');
  payload.copy(&frame[frame_header_size], payload.size());
  seal_frame(reinterpret_cast<std::byte*>(frame.data()), payload.size());
  return frame;
}

Strings payloads_in(const Path& file) {
  Strings payloads;
  refusal_of([&] {
    RecordReader reader(file);
    while (const auto payload = reader.next()) payloads.emplace_back(text_of(*payload));
  });
  return payloads;
}

Strings keys_and_values_in(const Path& file) {
  Strings parts;
  refusal_of([&] {
    SortedTableReader(file).for_each([&](std::string_view key, std::string_view value) {
      parts.emplace_back(key);
      parts.emplace_back(value);
    });
  });
  return parts;
}

std::string table_of(const std::map<std::string, std::string>& records) {
  SortedTableWriter table;
  for (const auto& [key, value] : records) table.add(key, value);
  return table.finish();
}

void read_every_way(const Path& path) {
  std::shared_ptr<const TensorSource> source;
  if (const auto refusal = refusal_of([&] { source = open_tensors(path); })) {
    require(!refusal->path().empty(), "a refusal names the file");
    return;
  }
  // A view can repeat a few stored elements to any size.
  if (std::ranges::any_of(source->tensors(), [&](const TensorInfo& tensor) {
        return source->origin().format == "PyTorch" && tensor.bytes > 1 << 20;
      }))
    return;
  const std::vector<Damage> damage = source->verify();
  for (const TensorInfo& tensor : source->tensors()) {
    read_tensor_every_way(
        *source, tensor,
        !tensor.unreadable && std::ranges::count(damage, tensor.name, &Damage::tensor) == 0);
  }
  refusal_of([&] { std::ignore = TensorCatalog(*source).step(); });
}

}  // namespace tfkeep::fuzz
