// No system call renames several files at once, so a commit of several keeps a journal in its
// hidden folder, the workspace. With the folder's lock held, it
//
//   1. writes the journal: each file's name, its place in the workspace, and its stamp;
//   2. moves the files that it replaces aside, into the workspace;
//   3. moves all new files in but the last, and syncs the folder;
//   4. moves the last one in, which decides, and syncs again;
//   5. removes the obsolete files, and then the journal.
//
// After a failure the writer itself settles the journal, and after a kill the next writer does:
// before step 4 by undoing, and after it by completing. The stamps show whether anyone has changed
// the files meanwhile, in which case none is touched. Later releases must read this same format.

#include "storage/local/journal.h"

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <sstream>

#include "base/notes.h"
#include "base/text.h"

namespace tfkeep::storage {
namespace {

constexpr const char* journal_name = "journal";
constexpr std::uint64_t largest_journal = std::uint64_t{1} << 30;

std::string stamp_of(const Path& path) { return entry_status(path).stamp; }

class Journal {
 public:
  Journal(const Path& workspace, const FileSet& set) : Journal(workspace) {
    for (const Path& name : set.new_folders) steps_.push_back({Kind::Folder, name});
    for (const Path& name : set.replaced) {
      steps_.push_back(
          {Kind::Aside, name, stamp_of(folder_ / name), fmt::format("old-{}", steps_.size())});
    }
    for (const auto& [staged, name] : set.moves)
      steps_.push_back({Kind::Move, name, stamp_of(staged), staged.lexically_relative(workspace)});
    for (const Path& name : set.obsolete)
      steps_.push_back({Kind::Obsolete, name, stamp_of(folder_ / name)});
    steps_.push_back({Kind::End});
  }

  /// What the workspace's file says; no steps if it is cut short, since none was taken then.
  static Journal read(const Path& workspace) {
    Journal journal(workspace);
    std::istringstream text(read_file(workspace / journal_name, largest_journal));
    std::string name;
    std::string stamp;
    std::string place;
    for (char kind = 0; text.get(kind) && getline(text, name, '\0') && getline(text, stamp, '\0') &&
                        getline(text, place, '\0') && !text.eof();) {
      journal.steps_.push_back({Kind{kind}, name, stamp, place});
    }
    if (journal.steps_of(Kind::End).empty()) journal.steps_.clear();
    return journal;
  }

  void write() const {
    std::string text;
    for (const auto& [kind, name, stamp, place] : steps_) {
      text += static_cast<char>(kind);
      for (const std::string& field : {name.native(), stamp, place.native()}) text += field + '\0';
    }
    // Unless old files step aside, a lost journal costs only litter, so it needs no sync.
    const bool guards_data = !steps_of(Kind::Aside).empty();
    try {
      const auto file = disk().create(workspace_ / journal_name, default_permissions);
      file->write(bytes_of(text));
      if (guards_data) file->sync();
      file->close();
      if (guards_data) disk().sync_folder(workspace_);
    } catch (const Error&) {
      if (guards_data) throw;
    }
  }

  void move_in(const FileSet& set) const {
    for (const Step& step : steps_of(Kind::Folder)) disk().create_folder(folder_ / step.name);
    for (const Step& step : steps_of(Kind::Aside))
      disk().rename(folder_ / step.name, workspace_ / step.place, Existing::Refuse);
    for (const FileSet::Move& move : set.moves) {
      if (&move == &set.moves.back() && set.moves.size() > 1) sync_changes();
      disk().rename(move.staged, folder_ / move.name, set.existing);
    }
  }

  void complete() const {
    sync_changes();
    for (const Step& step : steps_of(Kind::Obsolete)) {
      if (is_in_folder(step)) disk().remove(folder_ / step.name);
    }
    // A subfolder that held only replaced files goes with them.
    std::set<Path> emptied;
    for (const Step& step : steps_of(Kind::Aside)) {
      for (Path above = step.name.parent_path(); !above.empty(); above = above.parent_path())
        emptied.insert(above);
    }
    discard_if_empty(emptied);
  }

  enum class Outcome { Settled, PutBack, Abandoned };

  [[nodiscard]] Outcome settle() const {
    const std::span<const Step> moves = steps_of(Kind::Move);
    if (moves.empty() || is_out_of_workspace(moves.back())) {
      // The deciding file is in, unless someone has replaced it since.
      if (!moves.empty() && is_in_folder(moves.back())) complete();
      forget();
      return Outcome::Settled;
    }
    const bool holds_old_files = !std::ranges::all_of(
        steps_of(Kind::Aside), [&](const Step& step) { return is_out_of_workspace(step); });
    if (is_as_it_was_left()) {
      undo();
      forget();
      return holds_old_files ? Outcome::PutBack : Outcome::Settled;
    }
    if (holds_old_files) {
      abandon();
      return Outcome::Abandoned;
    }
    forget();
    return Outcome::Settled;
  }

  void forget() const { disk().remove(workspace_ / journal_name); }

 private:
  enum class Kind : char { Folder = 'F', Aside = 'A', Move = 'M', Obsolete = 'O', End = 'E' };
  struct Step {
    Kind kind;
    Path name;  // In the folder.
    std::string stamp;
    Path place;  // In the workspace.
  };

  explicit Journal(const Path& workspace)
      : workspace_(workspace), folder_(workspace.parent_path()) {}

  /// Steps of one kind stand together.
  [[nodiscard]] std::span<const Step> steps_of(Kind kind) const {
    const auto is_wanted = [kind](const Step& step) { return step.kind == kind; };
    const auto first = std::find_if(steps_.begin(), steps_.end(), is_wanted);
    return {first, std::find_if_not(first, steps_.end(), is_wanted)};
  }

  [[nodiscard]] static bool holds(const Path& folder, const Path& name, const Step& step) {
    return !step.stamp.empty() && lies_in(folder, name) && stamp_of(folder / name) == step.stamp;
  }
  [[nodiscard]] bool is_out_of_workspace(const Step& step) const {
    return stamp_of(workspace_ / step.place).empty();
  }
  [[nodiscard]] bool is_in_folder(const Step& step) const {
    return holds(folder_, step.name, step);
  }

  /// Whether each file is in one of its two places, and each old one can have its name back.
  [[nodiscard]] bool is_as_it_was_left() const {
    std::set<Path> moved;
    for (const Step& step : steps_of(Kind::Move)) {
      if (holds(workspace_, step.place, step)) continue;
      if (!is_in_folder(step) || !lies_in(workspace_, step.place)) return false;
      moved.insert(step.name);
    }
    return std::ranges::all_of(steps_of(Kind::Aside), [&](const Step& step) {
      if (!holds(workspace_, step.place, step)) return stamp_of(folder_ / step.name) == step.stamp;
      return lies_in(folder_, step.name) && is_folder(folder_of(folder_ / step.name)) &&
             (moved.contains(step.name) || stamp_of(folder_ / step.name).empty());
    });
  }

  /// Only renames, so that a kill in here leaves a state that it can go on from.
  void undo() const {
    for (const Step& step : steps_of(Kind::Move)) {
      if (!holds(workspace_, step.place, step) && is_in_folder(step))
        disk().rename(folder_ / step.name, workspace_ / step.place, Existing::Refuse);
    }
    for (const Step& step : steps_of(Kind::Aside)) {
      if (holds(workspace_, step.place, step) && lies_in(folder_, step.name))
        disk().rename(workspace_ / step.place, folder_ / step.name, Existing::Refuse);
    }
    std::set<Path> created;
    for (const Step& step : steps_of(Kind::Folder)) created.insert(step.name);
    discard_if_empty(created);
    if (!steps_of(Kind::Aside).empty()) sync_changes();
  }

  /// Under its new name no writer looks at the workspace again.
  void abandon() const {
    const std::string hidden = workspace_.filename();
    const Path kept = folder_ / ("tfkeep-replaced" + hidden.substr(hidden.rfind('-')));
    disk().rename(workspace_, kept, Existing::Refuse);
    send_note(
        kept,
        "a killed write had moved these files aside; the output has changed since, so they were "
        "not put back, and names.txt says what they were");
    std::string names;
    for (const Step& step : steps_) {
      if (step.place.empty() || stamp_of(kept / step.place).empty()) continue;
      names +=
          fmt::format("{} {}{}\n", printable(step.place.native()), printable(step.name.native()),
                      step.kind == Kind::Move ? " (new, and never committed)" : "");
    }
    disk().create(kept / "names.txt", default_permissions)->write(bytes_of(names));
  }

  void discard_if_empty(const std::set<Path>& folders) const {
    for (const Path& inner : folders | std::views::reverse) {
      if (lies_in(folder_, inner)) discard_empty_folder(folder_ / inner);
    }
  }

  void sync_changes() const {
    std::set<Path> changed;
    for (const Step& step : steps_) {
      if (step.kind != Kind::End) changed.insert(folder_of(folder_ / step.name));
    }
    std::erase_if(changed, [](const Path& folder) { return !is_folder(folder); });
    sync_folders({changed.begin(), changed.end()});
  }

  Path workspace_;
  Path folder_;
  std::vector<Step> steps_;
};

}  // namespace

void publish_set(FileSet set, Claim& workspace) {
  std::set<Path> taken;
  for (const FileSet::Move& move : set.moves) {
    if (!set.obsolete.empty()) taken.insert(move.name);
  }
  std::erase_if(set.obsolete, [&](const Path& name) { return taken.contains(name); });
  // One rename replaces one file.
  if (set.moves.size() == 1 && std::erase(set.replaced, set.moves[0].name) != 0)
    set.existing = Existing::Replace;
  const Journal journal(workspace.path(), set);
  try {
    journal.write();
    journal.move_in(set);
    journal.complete();
    journal.forget();
  } catch (...) {
    try {
      std::ignore = journal.settle();
    } catch (const Error&) {
      workspace.keep();  // It may hold the only copy of the replaced files.
    }
    throw;
  }
}

bool settle_set(const Path& workspace) {
  if (!has_unsettled_set(workspace)) return true;
  const Journal::Outcome outcome = Journal::read(workspace).settle();
  if (outcome == Journal::Outcome::PutBack)
    send_note(folder_of(workspace), "put back the files that a killed write had begun to replace");
  return outcome != Journal::Outcome::Abandoned;
}

bool has_unsettled_set(const Path& workspace) { return is_file(workspace / journal_name); }

}  // namespace tfkeep::storage
