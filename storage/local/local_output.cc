#include "storage/local/local_output.h"

#include <fmt/core.h>
#include <tfkeep/runtime.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <utility>

#include "base/buffer.h"
#include "storage/local/journal.h"
#include "storage/local/leftovers.h"
#include "storage/local/mount.h"
#include "storage/local/output_mark.h"
#include "storage/output_file.h"

namespace tfkeep::storage {
namespace {

using Form = Destination::Form;

/// Writes a hidden file, and reports its errors under the name that the user knows.
class HiddenWriter final : public Writer {
 public:
  /// `owned` is null for a file that must stay open, since closing it would give up its lock.
  HiddenWriter(Path name, DiskFile& file, std::unique_ptr<DiskFile> owned)
      : name_(std::move(name)), file_(file), owned_(std::move(owned)) {}

  void write(Bytes bytes) override {
    reporting_as(name_, [&] { file_.write(bytes); });
  }
  void write_uncached(Bytes bytes) override {
    reporting_as(name_, [&] { file_.write_uncached(bytes); });
  }
  void close() override {
    if (owned_) reporting_as(name_, [&] { owned_->close(); });
  }

 private:
  Path name_;
  DiskFile& file_;
  std::unique_ptr<DiskFile> owned_;
};

std::unique_ptr<File> open_hidden(const Path& hidden, const Path& name) {
  std::unique_ptr<File> file = reporting_as(name, [&] { return disk().open(hidden); });
  file->set_path(name);
  return file;
}

/// Some mounted buckets cannot rename a folder, or anything. So that is tried before the work.
void require_rename(const Path& output, const Path& folder, FileKind kind) {
  const bool is_file = kind == FileKind::Regular;
  static std::atomic<std::uint64_t> renames_files;  // The last device that passed.
  static std::atomic<std::uint64_t> renames_folders;
  std::atomic<std::uint64_t>& passed = is_file ? renames_files : renames_folders;
  const std::optional<std::uint64_t> device = fuse_device_of(folder);
  if (!device || *device == passed) return;
  const Claim trial(folder, FileKind::Folder);
  const Path old_name = trial.path() / "old";
  if (!is_file) disk().create_folder(old_name);
  disk().create(is_file ? old_name : old_name / "file", default_permissions)->close();
  try {
    disk().rename(old_name, trial.path() / "new", Existing::Refuse);
  } catch (const Error&) {
    constexpr const char* by_url = "give the bucket's s3:// or gs:// URL in its place";
    throw Error(ErrorCode::Unsupported, Location{output},
                fmt::format("this mount cannot rename a {}, so the output could not appear whole",
                            is_file ? "file" : "folder"),
                is_file ? by_url : fmt::format("create the folder first, or {}", by_url));
  }
  passed = *device;
}

/// One rename commits a single file, so it needs neither a journal nor the folder's lock.
class SingleFile final : public Output {
 public:
  SingleFile(Path path, std::string mark) : path_(std::move(path)), mark_(std::move(mark)) {
    const unsigned permissions = disk().status(path_).permissions;
    reporting_as(path_, [&] { claim_.emplace(folder_of(path_), FileKind::Regular, permissions); });
  }

  Added add(const Path& path) override {
    return {0, std::make_unique<HiddenWriter>(path, claim_->file(), nullptr)};
  }
  FileNumber adopt(const Path& file, Original /*original*/) override {
    throw Error(ErrorCode::InvalidArgument, Location{file}, "only a set of files can adopt one");
  }
  std::unique_ptr<File> read_back(FileNumber /*number*/) override {
    return open_hidden(claim_->path(), path_);
  }

  void commit(const std::function<Plan()>& make_plan) override {
    const Plan plan = make_plan();
    const Plan::NewFile& file = plan.files.at(0);
    try {
      if (!mark_.empty()) set_mark(claim_->path(), file.name, mark_);
      claim_->file().sync();
      throw_if_interrupted();
      disk().rename(claim_->path(), path_, plan.existing);
      claim_->keep();
      claim_->file().close();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::AlreadyExists) throw refusal_to_replace(path_);
      throw error.path().empty() ? error : error.at({path_});
    }
    disk().sync_folder(folder_of(path_));
  }

 private:
  Path path_;
  std::string mark_;
  std::optional<Claim> claim_;
};

/// The folders that hold the files, each after its parent.
std::set<Path> subfolders_of(const std::vector<Plan::NewFile>& files) {
  std::set<Path> folders;
  for (const Plan::NewFile& file : files) {
    Path above = file.name.parent_path();
    while (!above.empty() && folders.insert(above).second) above = above.parent_path();
  }
  return folders;
}

/// An output whose files wait for the commit in a hidden folder, the workspace.
class WorkspaceOutput : public Output {
 public:
  Added add(const Path& path) final {
    const unsigned permissions = permissions_ ? *permissions_ : disk().status(path).permissions;
    const FileNumber number = reporting_as(path, [&] { return take_place(prepare_place(path)); });
    auto file = reporting_as(path, [&] { return disk().create(place_of(number), permissions); });
    DiskFile& open = *file;
    return {number, std::make_unique<HiddenWriter>(path, open, std::move(file))};
  }

  FileNumber adopt(const Path& file, Original original) final {
    const FileNumber number = take_place({});
    reporting_as(path_, [&] {
      if (original == Original::Goes) {
        disk().rename(file, place_of(number), Existing::Refuse);
      } else if (!disk().link(file, place_of(number))) {
        copy(file, place_of(number));
      }
    });
    return number;
  }

  std::unique_ptr<File> read_back(FileNumber number) final {
    return open_hidden(place_of(number), path_);
  }

 protected:
  /// The workspace is made in `folder`.
  WorkspaceOutput(const Destination& destination, const Path& folder)
      : path_(destination.path), mark_(destination.mark) {
    if (!destination.predecessor.empty()) {
      permissions_ = disk().status(destination.predecessor).permissions;
    } else if (destination.form == Form::Folder) {
      permissions_ = default_permissions;
    }
    reporting_as(path_, [&] { workspace_.emplace(folder, FileKind::Folder); });
  }

  /// Where in the workspace the file `path` is to wait. If empty, its number is its name.
  virtual std::string prepare_place(const Path& /*path*/) { return {}; }

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] Claim& workspace() { return *workspace_; }

  [[nodiscard]] Path place_of(FileNumber number) const {
    const std::lock_guard lock(mutex_);
    return workspace_->path() / places_.at(number);
  }

  void sync_added() {
    sync_files(places_.size() - synced_,
               [&](std::size_t index) { return place_of(synced_ + index); });
    synced_ = places_.size();
  }

  /// Readies the files for their names. All is written by now, so a full disk changes nothing.
  void mark_and_sync(const std::vector<Plan::NewFile>& files) {
    for (const auto& [number, name] : files) {
      if (!mark_.empty()) set_mark(place_of(number), name, mark_);
    }
    sync_added();
    throw_if_interrupted();
  }

 private:
  FileNumber take_place(std::string place) {
    const std::lock_guard lock(mutex_);
    places_.push_back(place.empty() ? std::to_string(places_.size()) : std::move(place));
    return places_.size() - 1;
  }

  void copy(const Path& from, const Path& to) const {
    const auto source = disk().open(from);
    const auto target = disk().create(to, permissions_.value_or(default_permissions));
    const Buffer buffer(std::size_t{1} << 20);
    while (const std::size_t count = source->read(buffer.bytes()))
      target->write(buffer.bytes().first(count));
    target->close();
  }

  const Path path_;
  const std::string mark_;
  std::optional<unsigned> permissions_;
  std::optional<Claim> workspace_;
  mutable std::mutex mutex_;
  std::vector<std::string> places_;  // In the workspace, by number.
  FileNumber synced_ = 0;
};

/// Files for a folder that others may use. The commit locks it, and follows a journal.
class FilesInFolder final : public WorkspaceOutput {
 public:
  FilesInFolder(const Destination& destination, const Path& folder)
      : WorkspaceOutput(destination, folder), folder_(folder) {}

  void commit(const std::function<Plan()>& make_plan) override {
    // The long wait for the disk comes first, so that other writers need not share it.
    reporting_as(path(), [&] { sync_added(); });
    const FolderLock lock(folder_);
    clear_leftovers(lock, workspace().path());
    throw_if_interrupted();
    const Plan plan = make_plan();
    if (!plan.files.empty()) reporting_as(path(), [&] { carry_out(plan); });
  }

 private:
  [[nodiscard]] std::vector<FileSet::Move> moves_of(const std::vector<Plan::NewFile>& files) const {
    std::vector<FileSet::Move> moves;
    moves.reserve(files.size());
    for (const Plan::NewFile& file : files) moves.push_back({place_of(file.number), file.name});
    return moves;
  }

  void carry_out(const Plan& plan) {
    mark_and_sync(plan.files);
    FileSet set{.existing = plan.existing, .replaced = plan.replaced, .obsolete = plan.obsolete};
    if (!plan.interim.empty()) {
      set.moves = moves_of(plan.interim);
      const bool has_links = link_files_needed_again(set.moves, plan);
      publish_set(std::move(set), workspace());
      if (!has_links) return;
      set = {.existing = Existing::Replace};
      for (const Plan::NewFile& file : plan.interim) set.obsolete.push_back(file.name);
    }
    set.moves = moves_of(plan.files);
    for (const Path& inner : subfolders_of(plan.files)) {
      if (!is_folder(folder_ / inner)) set.new_folders.push_back(inner);
    }
    publish_set(std::move(set), workspace());
  }

  /// Lets the interim `moves` take hard links, so that the files stay here for their last names.
  /// False if the file system has none.
  static bool link_files_needed_again(std::vector<FileSet::Move>& moves, const Plan& plan) {
    std::set<FileNumber> needed_again;
    for (const Plan::NewFile& file : plan.files) needed_again.insert(file.number);
    for (std::size_t index = 0; index < moves.size(); ++index) {
      if (!needed_again.contains(plan.interim[index].number)) continue;
      Path link = moves[index].staged.native() + "-link";
      if (!disk().link(moves[index].staged, link)) return false;
      moves[index].staged = std::move(link);
    }
    return true;
  }

  const Path folder_;
};

/// A new folder is laid out in the workspace's subfolder "tree", from where one rename commits it.
class NewFolder final : public WorkspaceOutput {
 public:
  explicit NewFolder(const Destination& destination)
      : WorkspaceOutput(destination, folder_of(destination.path)),
        is_watched_(destination.is_watched) {}

  void commit(const std::function<Plan()>& make_plan) override {
    const Plan plan = make_plan();
    reporting_as(path(), [&] { become_the_folder(plan.files); });
  }

 private:
  /// A file that has its name from the start is spared a rename.
  std::string prepare_place(const Path& file) override {
    if (is_watched_ != nullptr && is_watched_(file.filename().native())) return {};
    const Path name = file.lexically_relative(path()).lexically_normal();
    if (name.empty() || name == "." || std::ranges::count(name, "..") != 0) return {};
    const std::lock_guard lock(tree_mutex_);
    create_in_tree(name.parent_path());
    return "tree/" + name.native();
  }

  void create_in_tree(const Path& inner) {
    if (tree_folders_.contains(inner)) return;
    if (!inner.empty()) create_in_tree(inner.parent_path());
    disk().create_folder(workspace().path() / "tree" / inner);
    tree_folders_.insert(inner);
  }

  void become_the_folder(const std::vector<Plan::NewFile>& files) {
    mark_and_sync(files);
    const Path tree = workspace().path() / "tree";
    create_in_tree({});
    // All folders first, so that watched files have their names for the shortest time.
    for (const Path& inner : subfolders_of(files))
      reporting_as(path() / inner, [&] { create_in_tree(inner); });
    for (const Plan::NewFile& file : files) {
      throw_if_interrupted();
      const Path place = place_of(file.number);
      if (place == tree / file.name) continue;
      reporting_as(path() / file.name,
                   [&] { disk().rename(place, tree / file.name, Existing::Refuse); });
    }
    std::vector<Path> folders;
    folders.reserve(tree_folders_.size());
    for (const Path& inner : tree_folders_) folders.push_back(tree / inner);
    sync_folders(folders);
    throw_if_interrupted();
    try {
      disk().rename(tree, path(), Existing::Refuse);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::AlreadyExists) throw;
      throw Error(error.code(), Location{path()},
                  "the folder already exists: it appeared meanwhile",
                  "choose another name, or try again");
    }
    disk().sync_folder(folder_of(path()));
  }

  const Destination::IsWatched is_watched_;
  std::mutex tree_mutex_;
  std::set<Path> tree_folders_;
};

}  // namespace

std::unique_ptr<Output> begin_local_output(const Destination& destination) {
  const Path& path = destination.path;
  const bool is_new_folder = destination.form == Form::Folder && !is_folder(path);
  const Path folder = destination.form == Form::Folder && !is_new_folder ? path : folder_of(path);
  reporting_as(path, [&] {
    require_rename(path, folder, is_new_folder ? FileKind::Folder : FileKind::Regular);
  });
  if (destination.form == Form::File) return std::make_unique<SingleFile>(path, destination.mark);
  if (is_new_folder) return std::make_unique<NewFolder>(destination);
  return std::make_unique<FilesInFolder>(destination, folder);
}

}  // namespace tfkeep::storage
