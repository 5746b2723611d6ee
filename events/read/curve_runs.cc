#include "events/read/curve_runs.h"

#include <algorithm>
#include <optional>
#include <set>

#include "events/file_names.h"
#include "events/read/run_scanner.h"
#include "events/read/timeline.h"

namespace tfkeep::events {
namespace {

/// Whether a writer would put a curve of `tag` at the path `inner` below its own folder. For "a/b",
/// that is "a_b_NAME", or with tensorboardX "a/b/NAME".
bool is_place_of_curve(std::string_view inner, const std::string& tag) {
  const std::string start = curve_run_start(tag);
  return inner.starts_with(start) || inner.starts_with(escaped_file_name(start)) ||
         inner.starts_with(tag + '/');
}

/// The processes that wrote a run, if all its files have names like PyTorch's or tfkeep's, which
/// end in ".PROCESS.NUMBER".
std::optional<std::set<std::string>> processes_of(const Run& run) {
  const auto is_number = [](const std::string& suffix) {
    return suffix.size() > 1 && suffix.find_first_not_of("0123456789", 1) == std::string::npos;
  };
  std::set<std::string> processes;
  for (const Run::EventFile& file : run.files) {
    const std::string process = file.path.stem().extension();
    if (!is_number(file.path.extension()) || !is_number(process)) return std::nullopt;
    processes.insert(process);
  }
  return processes;
}

bool may_share_a_process(const Run& one, const Run& other) {
  const auto ours = processes_of(one);
  const auto theirs = processes_of(other);
  return !ours || !theirs || std::ranges::find_first_of(*ours, *theirs) != ours->end();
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
      if (writer == nullptr || !may_share_a_process(run, *writer)) return;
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

}  // namespace tfkeep::events
