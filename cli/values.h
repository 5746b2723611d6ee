#pragma once

// Values as people type and read them.

#include <tfkeep/histogram.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace tfkeep::cli {

/// "500MB", "1.5GiB", "4096": kB, MB, GB and TB count in thousands; K, KiB and so on in 1024s.
/// Throws InvalidArgument, naming `option`, unless it is at least one byte.
std::uint64_t parse_byte_size(std::string_view text, std::string_view option);

/// One block character for each bucket.
std::string bars_of(const Histogram& histogram);

/// "2027-01-02 09:30:00", in local time.
std::string time_text(double unix_seconds);

}  // namespace tfkeep::cli
