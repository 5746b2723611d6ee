#include <tfkeep/log_repair.h>
#include <tfkeep/record_reader.h>

#include <mutex>

#include "base/notes.h"
#include "base/threads/parallel.h"
#include "events/read/event_file_reader.h"
#include "events/read/event_salvage.h"
#include "events/read/log_finder.h"
#include "events/tools/log_folder.h"
#include "events/tools/plugin_copier.h"
#include "storage/store.h"

namespace tfkeep {
using namespace events;

namespace {

/// Runs check(run, file, progress) for each event file, on all cores.
std::vector<EventFileCheck> check_each(
    const std::vector<Run>& runs, const Progress& progress,
    const std::function<EventFileCheck(const Run&, const Run::EventFile&, const Progress&)>&
        check) {
  std::vector<std::pair<const Run*, const Run::EventFile*>> files;
  std::uint64_t total = 0;
  for (const Run& run : runs) {
    for (const Run::EventFile& file : run.files) {
      if (file.copy) {
        throw Error(ErrorCode::InvalidArgument, Location{file.path},
                    "a pipe must be the only input");
      }
      files.emplace_back(&run, &file);
      total += file.size;
    }
  }
  std::vector<EventFileCheck> checks(files.size());
  std::uint64_t done = 0;
  std::mutex reporting;
  parallel_for(files.size(), buffered_worker_count(), [&](std::size_t index, std::size_t) {
    const auto [run, file] = files[index];
    will_read_runs({run, runs.data() + runs.size()},
                   static_cast<std::size_t>(file - run->files.data()));
    std::uint64_t counted = 0;
    checks[index] = check(*run, *file, [&](std::uint64_t offset, std::uint64_t) {
      const std::lock_guard lock(reporting);
      done += offset - std::exchange(counted, offset);
      if (progress) progress(done, std::max(done, total));
    });
  });
  return checks;
}

bool is_single_file(const std::vector<Path>& paths) {
  return paths.size() == 1 && (paths[0] == "-" || !storage::is_folder(paths[0]));
}

/// For a file that was named, holding no event at all is an error rather than a finding.
EventFileCheck require_any_event(EventFileCheck check) {
  if (check.events > 0) return check;
  const std::string cause =
      check.faults.empty() ? "it is empty or cut short" : check.faults[0].cause;
  throw Error(ErrorCode::WrongKind, Location{check.path, 0},
              "the file holds no intact event: " + cause, "see what it is with `tfkeep info`");
}

/// The file that a user has named, which may be growing.
std::shared_ptr<File> open_named(const Path& path) {
  return storage::is_file(path) ? storage::store_of(path).open_growing(path, {})
                                : storage::open_input(path);
}

EventFileCheck verify_file(const std::shared_ptr<File>& file, const Progress& progress) {
  const bool is_compressed = file->size() && RecordReader(file).compression() != Compression::None;
  EventFileCheck check = salvage_events(file, {}, progress);
  if (is_compressed) {
    check.faults.insert(check.faults.begin(),
                        {0, 0, "the file is compressed, and TensorBoard reads only plain ones"});
    ++check.fault_count;
  }
  return check;
}

EventFileCheck copy_events(std::shared_ptr<File> input, formats::RecordStream& writer,
                           const Progress& progress) {
  return salvage_events(std::move(input), [&](Bytes event) { writer.write(event); }, progress);
}

}  // namespace

std::vector<EventFileCheck> verify_log(const std::vector<Path>& paths, const Progress& progress) {
  if (is_single_file(paths))
    return {require_any_event(verify_file(open_named(paths[0]), progress))};
  return check_each(find_logs(log_inputs(paths), {}).runs, progress,
                    [](const Run&, const Run::EventFile& file, const Progress& within) {
                      return verify_file(open_located(file), within);
                    });
}

std::vector<EventFileCheck> repair_log(const Path& input, const Path& output, bool replace,
                                       const Progress& progress) {
  const storage::FileStatus old = storage::status_of(output);
  if (old.kind != storage::FileKind::Missing && old.id == storage::status_of(input).id) {
    throw Error(ErrorCode::InvalidArgument, Location{output},
                "the output is the input, and a log is never changed in place",
                "choose another name");
  }

  if (is_single_file({input})) {
    if (output != "-" && !formats::is_event_file_name(output.filename().string())) {
      throw Error(ErrorCode::InvalidArgument, Location{output},
                  "TensorBoard would ignore an event file of this name",
                  "use a name that has \"tfevents\" in it");
    }
    formats::RecordStream writer(output, {.compression = Compression::None, .replace = replace});
    const EventFileCheck check =
        require_any_event(copy_events(open_named(input), writer, progress));
    writer.close();
    return {check};
  }

  const FoundLogs found = find_logs(log_inputs({input}), {.excluded = output});
  LogFolder folder(output, replace);
  auto checks =
      check_each(found.runs, progress,
                 [&](const Run& run, const Run::EventFile& file, const Progress& within) {
                   const auto writer =
                       folder.add_event_file(LogFolder::place_of(run.name), file.path.filename());
                   EventFileCheck check = copy_events(open_located(file), *writer, within);
                   writer->close();
                   return check;
                 });
  PluginCopier copier(folder);
  for (const PluginFile& file : found.plugin_files) copier.copy(file, file.run);
  for (const std::string& note : copier.finish()) send_note(input, note);
  folder.commit_log(found.runs);
  return checks;
}

}  // namespace tfkeep
