// Usage: fuzzer --target=NAME [--seeds=FOLDER...] CORPUS [LIBFUZZER_FLAGS...]
// Writes the seeds from each FOLDER into CORPUS first. libFuzzer ignores flags with two dashes.

#include <cstdint>
#include <span>

#include "tests/fuzz/target.h"

namespace {

const tfkeep::fuzz::Target* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's own
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace tfkeep;
  fuzz::Strings seeds;
  for (const std::string_view word : std::span(*arguments, *count).subspan(1)) {
    const std::string value(word.substr(word.find('=') + 1));
    if (word.starts_with("--target=")) chosen = &fuzz::targets().at(value);
    fuzz::require(chosen != nullptr, "--target comes first");
    if (word.starts_with("--seeds=")) {
      std::ranges::copy(chosen->seeds(value), std::back_inserter(seeds));
    } else if (!word.starts_with('-')) {
      for (const std::string& seed : seeds)
        test::put_file(fuzz::Path(word) / std::to_string(std::hash<std::string>{}(seed)), seed);
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen->run_in_new_folder({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
