#pragma once

#include "events/fields.h"

namespace tfkeep::events::field {

namespace space {
inline constexpr Number plane = 1, host = 4;
}
namespace plane {
inline constexpr Number id = 1, name = 2, line = 3, event_name = 4, stat_name = 5, stat = 6;
}
/// What a plane says of a kind of event or of stat.
namespace naming {
inline constexpr Number id = 1, name = 2, display_name = 4;
}
namespace line {
inline constexpr Number id = 1, name = 2, start_ns = 3, span = 4, duration_ps = 9;
}
namespace span {
inline constexpr Number name_id = 1, offset_ps = 2, duration_ps = 3, stat = 4;
}
namespace stat {
inline constexpr Number name_id = 1, real = 2, natural = 3, integer = 4, text = 5, reference = 7;
}

}  // namespace tfkeep::events::field
