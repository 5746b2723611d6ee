#pragma once

#include <tfkeep/file.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/paths.h"
#include "storage/writer.h"

namespace tfkeep::storage {

/// What to do about a file that has the name of a new one.
enum class Existing { Refuse, Replace };

inline Existing replace_if(bool replace) { return replace ? Existing::Replace : Existing::Refuse; }

/// Where an output goes.
struct Destination {
  enum class Form {
    File,    ///< One file at `path`. It needs no turn at its folder, so it never waits.
    Files,   ///< Any files in the folder that holds `path`, such as a checkpoint's.
    Folder,  ///< Any files below the folder `path`, which appears with them if it is missing.
  };
  Form form = Form::File;
  Path path;
  /// For Files: the old file whose permissions all the new ones get, so that a private file stays
  /// private. Without one, each gets those of the file that it replaces, as a single file does.
  Path predecessor;
  /// If not empty, Store::has_mark() finds this on each new file for as long as it stays as it is.
  std::string mark;
  /// The plan may name the files otherwise than Output::add() was told. In a bucket that costs a
  /// copy.
  bool has_tentative_names = false;
  /// For Files: the last file of the plan, the `predecessor`, says which others belong to it.
  bool has_index = false;
  /// The old files are what the new ones are made from, so no failure may lose both. Only then may
  /// large new ones be read back.
  bool replaces_input = false;
  /// For Folder: whether another program reads a file of this name even in a hidden folder. Such a
  /// file gets its name only in the commit.
  using IsWatched = bool (*)(std::string_view file_name);
  IsWatched is_watched = nullptr;
};

/// A file of an Output, by the order in which they were added.
using FileNumber = std::size_t;

/// What a commit does to the destination's folder. Names are relative to that folder.
struct Plan {
  struct NewFile {
    FileNumber number = 0;
    Path name;
  };

  /// The last one decides: a failure before it has its name is undone, and after that, completed.
  std::vector<NewFile> files;
  Existing existing = Existing::Refuse;
  /// Old files that no reader may take for a set with the new ones. On a disk they go first.
  std::vector<Path> replaced;
  /// Old files that readers need until the deciding file is in place. They go after it, unless a
  /// new file has taken their name.
  std::vector<Path> obsolete;
  /// For when the old deciding file refers to names that `files` takes: the same output under names
  /// that are free. It is committed first, and `files` then replaces it. A store that would have to
  /// copy the data for that second step leaves it out.
  std::vector<NewFile> interim;
};

/// The one way in which files get their names: a transaction that is whole or absent. Destroying it
/// without a commit removes all that was added. Errors name the destination, never a hidden file.
class Output {
 public:
  Output() = default;
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  virtual ~Output() = default;

  struct Added {
    FileNumber number = 0;
    std::unique_ptr<Writer> writer;  ///< Close it before the commit.
  };
  /// Starts a file, which the plan must list, at `path` unless names are tentative or the file is
  /// small. Errors call it so. Any thread may call this.
  virtual Added add(const Path& path) = 0;

  enum class Original { Stays, Goes };
  /// Adds a finished file of the same store, without copying it where the store can.
  virtual FileNumber adopt(const Path& file, Original original) = 0;

  /// Opens a closed file of this output, to check it before the commit.
  virtual std::unique_ptr<File> read_back(FileNumber number) = 0;

  /// Makes the files durable under the names that the plan gives. `make_plan` may look at the
  /// folder, add small files and throw. No other commit comes between it and the plan's execution,
  /// or else this one fails. Throws AlreadyExists where the plan refuses an existing file.
  virtual void commit(const std::function<Plan()>& make_plan) = 0;
};

}  // namespace tfkeep::storage
