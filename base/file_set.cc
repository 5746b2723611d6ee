// Before it touches the folder, a writer notes in its workspace what it is about to do. Whoever
// finds that journal without its writer can then settle the set.

#include "base/file_set.h"

#include <fmt/core.h>
#include <tfkeep/error.h>
#include <tfkeep/runtime.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <sstream>

#include "base/parallel.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;
using Existing = FileSystem::Existing;

constexpr const char* journal_name = "journal";
constexpr std::uint64_t largest_journal = std::uint64_t{1} << 30;

/// Tells a file from any other that has had its name. A rename keeps it.
std::string stamp_of(const Path& path) {
  const FileStatus status = file_system().status(path);
  return fmt::format("{} {} {}", status.identity.second, status.size, status.modified);
}

/// A few are not worth starting a thread for.
std::size_t waiters_for(std::size_t count) { return std::clamp<std::size_t>(count / 8, 1, 32); }

class Journal {
 public:
  Journal(const Path& workspace, const FileSet& set) : Journal(workspace) {
    for (const Path& name : set.new_folders) steps_.push_back({Kind::Folder, name});
    for (const Path& name : set.replaced)
      steps_.push_back({Kind::Aside, name, fmt::format("old-{}", steps_.size())});
    for (const auto& [staged, name] : set.moves)
      steps_.push_back({Kind::Move, name, stamp_of(staged)});
    for (const Path& name : set.obsolete)
      steps_.push_back({Kind::Obsolete, name, stamp_of(folder_ / name)});
    steps_.push_back({Kind::End, set.moves.back().staged.lexically_relative(workspace)});
  }

  /// What the workspace's file says; no steps if it is cut short, since none was taken then.
  static Journal read(const Path& workspace) {
    Journal journal(workspace);
    std::istringstream text(read_file(workspace / journal_name, largest_journal));
    std::string name;
    std::string detail;
    for (char kind = 0; text.get(kind) && getline(text, name, '\0') &&
                        getline(text, detail, '\0') && !text.eof();) {
      const bool leads_out = !lies_in(journal.folder_, name) ||
                             (Kind{kind} == Kind::Aside && detail.find('/') != std::string::npos);
      if (leads_out) throw Error(ErrorCode::Corrupt, Location{workspace}, "this is not tfkeep's");
      journal.steps_.push_back({Kind{kind}, name, detail});
    }
    if (journal.steps_of(Kind::End).empty()) journal.steps_.clear();
    return journal;
  }

  void write() const {
    std::string text;
    for (const auto& [kind, name, detail] : steps_)
      text.append(1, static_cast<char>(kind)).append(name.native() + '\0').append(detail + '\0');
    // Otherwise a kill or a power loss that finds no journal leaves only litter.
    const bool guards_data = !steps_of(Kind::Aside).empty();
    try {
      const auto file = file_system().create(workspace_ / journal_name, default_permissions);
      file->write(bytes_of(text), File::Cache::Use);
      if (guards_data) file->sync();
      file->close();
      if (guards_data) file_system().sync_folder(workspace_);
    } catch (const Error&) {
      if (guards_data) throw;
    }
  }

  void move_in(const FileSet& set) const {
    for (const Step& step : steps_of(Kind::Folder))
      file_system().create_folder(folder_ / step.name);
    for (const Step& step : steps_of(Kind::Aside))
      file_system().rename(folder_ / step.name, workspace_ / step.detail, Existing::Refuse);
    for (const FileSet::Move& move : set.moves) {
      if (&move == &set.moves.back() && set.moves.size() > 1) sync_changes();
      file_system().rename(move.staged, folder_ / move.name, set.existing);
    }
  }

  void complete() const {
    sync_changes();
    remove_unchanged(Kind::Obsolete);
    // A subfolder that held only replaced files goes with them.
    std::set<Path> emptied;
    for (const Step& step : steps_of(Kind::Aside)) {
      if (!lies_in(folder_, step.name)) continue;
      for (Path above = step.name.parent_path(); !above.empty(); above = above.parent_path())
        emptied.insert(above);
    }
    discard_if_empty(emptied);
    forget();
  }

  void settle() const {
    if (steps_of(Kind::Move).empty()) return forget();
    if (is_file(workspace_ / steps_.back().name)) return undo();
    const Step& last = steps_of(Kind::Move).back();
    stamp_of(folder_ / last.name) == last.detail ? complete() : forget();
  }

 private:
  enum class Kind : char { Folder = 'F', Aside = 'A', Move = 'M', Obsolete = 'O', End = 'E' };
  struct Step {
    Kind kind;
    Path name;           // For End, that of the last move's file in the workspace.
    std::string detail;  // The file's stamp; for Aside, its name in the workspace.
  };

  explicit Journal(const Path& workspace)
      : workspace_(workspace), folder_(workspace.parent_path()) {}

  /// Steps of one kind stand together.
  [[nodiscard]] std::span<const Step> steps_of(Kind kind) const {
    const auto is_wanted = [kind](const Step& step) { return step.kind == kind; };
    const auto first = std::find_if(steps_.begin(), steps_.end(), is_wanted);
    return {first, std::find_if_not(first, steps_.end(), is_wanted)};
  }

  void undo() const {
    remove_unchanged(Kind::Move);
    for (const Step& step : steps_of(Kind::Aside)) {
      const Path aside = workspace_ / step.detail;
      std::error_code missing;
      if (is_symlink(aside, missing) || file_system().status(aside).kind != FileKind::Missing)
        file_system().rename(aside, folder_ / step.name, Existing::Refuse);
    }
    std::set<Path> created;
    for (const Step& step : steps_of(Kind::Folder)) created.insert(step.name);
    discard_if_empty(created);
    if (!steps_of(Kind::Aside).empty()) sync_changes();
    forget();
  }

  void discard_if_empty(const std::set<Path>& folders) const {
    for (const Path& inner : folders | std::views::reverse) discard_empty_folder(folder_ / inner);
  }

  void remove_unchanged(Kind kind) const {
    for (const Step& step : steps_of(kind)) {
      if (stamp_of(folder_ / step.name) == step.detail) file_system().remove(folder_ / step.name);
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

  void forget() const { file_system().remove(workspace_ / journal_name); }

  Path workspace_;
  Path folder_;
  std::vector<Step> steps_;
};

}  // namespace

void publish_set(FileSet set, const Path& workspace) {
  // One rename replaces one file.
  if (set.moves.size() == 1 && std::erase(set.replaced, set.moves[0].name) != 0)
    set.existing = Existing::Replace;
  const Journal journal(workspace, set);
  try {
    journal.write();
    journal.move_in(set);
    journal.complete();
  } catch (...) {
    try {
      journal.settle();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): left to the folder's next writer
    }
    throw;
  }
}

void settle_set(const Path& workspace) {
  if (has_unsettled_set(workspace)) Journal::read(workspace).settle();
}

bool has_unsettled_set(const Path& workspace) { return is_file(workspace / journal_name); }

void sync_files(const std::vector<Path>& files) {
  parallel_for(files.size(), waiters_for(files.size()), [&](std::size_t index, std::size_t) {
    throw_if_interrupted();
    file_system().open(files[index])->sync();
  });
}

void sync_folders(const std::vector<Path>& folders) {
  parallel_for(folders.size(), waiters_for(folders.size()),
               [&](std::size_t index, std::size_t) { file_system().sync_folder(folders[index]); });
}

void discard_empty_folder(const Path& folder) noexcept {
  if (std::error_code missing; is_directory(symlink_status(folder, missing))) discard(folder);
}

bool lies_in(const Path& folder, const Path& inner) {
  if (inner.is_absolute() || std::ranges::count(inner, "..") != 0) return false;
  std::error_code missing;
  for (Path above = inner.parent_path(); !above.empty(); above = above.parent_path()) {
    if (is_symlink(folder / above, missing)) return false;
  }
  return true;
}

}  // namespace tfkeep
