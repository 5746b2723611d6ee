#include "events/curve_runs.h"

#include <algorithm>

#include "events/file_names.h"
#include "events/run_scanner.h"
#include "events/timeline.h"

namespace tfkeep {
namespace {

/// Whether a writer would put a curve of `tag` at the path `inner` below its own folder. For "a/b",
/// that is "a_b_NAME", or with tensorboardX "a/b/NAME".
bool is_place_of_curve(std::string_view inner, const std::string& tag) {
  const std::string start = curve_run_start(tag);
  return inner.starts_with(start) || inner.starts_with(escaped_file_name(start)) ||
         inner.starts_with(tag + '/');
}

Run* find_run(std::vector<Run>& runs, std::string_view name) {
  const auto found = std::ranges::lower_bound(runs, name, {}, &Run::name);
  return found != runs.end() && found->name == name ? &*found : nullptr;
}

}  // namespace

void lend_restarts(std::vector<Run>& runs, std::vector<Run> unselected) {
  for (Run& run : runs) {
    const std::string_view name = run.name;
    const auto borrow_from = [&](std::string_view above, std::string_view inner) {
      const auto is_curve = [&](const Series& each) { return is_place_of_curve(inner, each.tag); };
      if (run.series.empty() || !std::ranges::all_of(run.series, is_curve)) return;
      Run* writer = find_run(runs, above);
      if (writer == nullptr) writer = find_run(unselected, above);
      if (writer == nullptr) return;
      if (!writer->timeline) scan_run(*writer, {.skip_damage = true});
      run.timeline->borrow_restarts(*writer->timeline);
    };
    if (name != ".") borrow_from(".", name);
    for (std::size_t slash = name.find('/'); slash != std::string_view::npos;
         slash = name.find('/', slash + 1)) {
      borrow_from(name.substr(0, slash), name.substr(slash + 1));
    }
  }
}

}  // namespace tfkeep
