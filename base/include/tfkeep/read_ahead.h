#pragma once

namespace tfkeep {

/// The answer to a hint that something will be read soon. For several hints, the greatest counts.
enum class ReadAhead {
  Needless,  ///< It is on a disk or in memory.
  Begun,
  NoRoom,  ///< Hint it again once more has been read.
};

}  // namespace tfkeep
