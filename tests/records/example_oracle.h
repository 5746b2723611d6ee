#pragma once

#include <optional>
#include <string>

namespace tfkeep::test {

/// What libprotobuf reads, written again in the one form that tfkeep writes.
std::optional<std::string> read_by_libprotobuf(const std::string& bytes);

}  // namespace tfkeep::test
