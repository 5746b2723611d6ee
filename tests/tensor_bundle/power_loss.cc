#include "tests/tensor_bundle/power_loss.h"

#include <memory>
#include <vector>

#include "tests/support/faulty_files.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using Path = std::filesystem::path;

class Disk {
 public:
  Disk(Path folder, bool has_links) : folder_(std::move(folder)), has_links_(has_links) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_)) {
      if (entry.is_regular_file())
        set_name(entry.path(), std::make_shared<std::string>(contents_of(entry.path())));
    }
    sync_folder();
  }

  void apply(const FileCall& call) {
    if (call.name == "create") set_name(call.path, std::make_shared<std::string>());
    if (call.name == "sync") *files_.at(call.path) = contents_of(call.path);
    if (call.name == "rename" || (call.name == "link" && has_links_))
      set_name(call.to, files_.at(call.path));
    if (call.name == "rename" || (call.name == "remove" && files_.contains(call.path)))
      set_name(call.path, nullptr);
    if (call.name == "sync_folder" && call.path == folder_) sync_folder();
  }

  void add_possible_states(std::set<FolderState>& states) const {
    for (unsigned subset = 0; subset < 1U << pending_.size(); ++subset) {
      auto names = durable_;
      for (std::size_t change = 0; change < pending_.size(); ++change) {
        if ((subset >> change & 1) != 0) names[pending_[change].first] = pending_[change].second;
      }
      FolderState state;
      for (const auto& [name, synced] : names) {
        if (synced) state[name] = *synced;
      }
      states.insert(state);
    }
  }

 private:
  /// A file's synced content; null for a name that is gone.
  using Synced = std::shared_ptr<std::string>;

  void set_name(const Path& path, const Synced& file) {
    files_[path] = file;
    if (path.parent_path() == folder_) pending_.emplace_back(path.filename(), file);
  }

  void sync_folder() {
    for (const auto& [name, file] : pending_) durable_[name] = file;
    pending_.clear();
  }

  Path folder_;
  bool has_links_;
  std::map<Path, Synced> files_;
  std::map<std::string, Synced> durable_;
  std::vector<std::pair<std::string, Synced>> pending_;
};

}  // namespace

CrashStates crash_states_of(const Path& folder, const std::function<void()>& action,
                            bool has_links) {
  Disk disk(folder, has_links);
  CrashStates states;
  FaultyFiles files([&](const FileCall& call) {
    disk.add_possible_states(states.during);
    disk.apply(call);
  });
  files.has_links = has_links;
  action();
  disk.add_possible_states(states.after_return);
  return states;
}

void lay_out(const FolderState& state, const Path& folder) {
  create_directories(folder);
  for (const auto& [name, content] : state) put_file(folder / name, content);
}

}  // namespace tfkeep::test
