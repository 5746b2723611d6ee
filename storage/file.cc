#include <fmt/core.h>
#include <tfkeep/error.h>
#include <tfkeep/file.h>

namespace tfkeep {

void File::read_exactly(std::uint64_t offset, std::span<std::byte> target) const {
  const std::size_t count = read_at(offset, target);
  if (count < target.size()) {
    throw Error(ErrorCode::Truncated, Location{path_, offset + count},
                fmt::format("the file ends, but is needed up to byte {}", offset + target.size()),
                "copy the file again");
  }
}

}  // namespace tfkeep
