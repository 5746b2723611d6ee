#include <fmt/core.h>
#include <tfkeep/log_follower.h>

#include <map>

#include "base/file.h"
#include "base/text.h"
#include "events/log_finder.h"
#include "events/run_reader.h"

namespace tfkeep {
namespace {

struct FollowedFile {
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
  std::uint64_t records = 0;
  bool is_given_up = false;
};

struct FollowedTag {
  std::string first_plugin;
  bool is_selected;
};

struct FollowedRun {
  std::map<std::filesystem::path, FollowedFile> files;
  NameTable tag_numbers;
  std::vector<FollowedTag> tags;
  std::uint64_t records = 0;
  bool has_started = false;
};

}  // namespace

struct LogFollower::State {
  /// Files are opened anew each time, because a log may have more than a process may hold open.
  void read_on(const Run& run, const Run::EventFile& file, const Visitor& visit) {
    FollowedRun& followed = runs[run.name];
    FollowedFile& place = followed.files[file.path];
    if (file.size == place.size || place.is_given_up) return;
    if (file.size < place.offset) {
      notes.push_back(file.path.string() + ": the file was replaced, and is read from its start");
      place = {};
    }
    const StepRules rules(run, options);
    const auto on_value = [&](LogValue& value) {
      const std::uint32_t number = followed.tag_numbers.number_of(value.tag);
      if (number == followed.tags.size()) {
        followed.tags.push_back(
            {std::string(value.plugin), is_selected(options.filter.tags, value.tag)});
      }
      const FollowedTag& tag = followed.tags[number];
      if (value.plugin.empty()) value.plugin = tag.first_plugin;
      value.plugin = plugin_for(value.plugin, value.has_number);
      if (tag.is_selected && rules.is_in_range(value) &&
          is_selected(options.filter.plugins, value.plugin)) {
        visit(run.name, value);
      }
    };
    const auto on_other = [&](EventDecoder::Content content, Bytes, std::uint64_t) {
      if (content != EventDecoder::Content::Start || !std::exchange(followed.has_started, true)) {
        return;
      }
      notes.push_back(fmt::format("run {} restarted at step {}", quote(run.name), decoder.step()));
    };

    try {
      RecordReader reader = open_event_file(file);
      if (place.offset > 0) reader.seek(place.offset, place.records);
      while (const std::optional<RecordBlock> block = reader.next_block()) {
        decode_block(*block, file, followed.records - place.records, decoder, on_value, on_other);
        followed.records += block->count;
        place.offset = reader.offset();
        place.records = reader.count();
      }
    } catch (const Error& error) {
      const ErrorCode code = error.code();
      place.is_given_up = code == ErrorCode::Corrupt || code == ErrorCode::WrongKind;
      if (code != ErrorCode::Truncated && code != ErrorCode::NotFound && !is_stray(file, error))
        throw;
    }
    place.size = file.size;
  }

  std::vector<std::filesystem::path> paths;
  LogOptions options;
  std::map<std::string, FollowedRun> runs;
  EventDecoder decoder;
  std::vector<std::string> notes;
};

LogFollower::LogFollower(std::vector<std::filesystem::path> paths, LogFilter filter)
    : state_(std::make_unique<State>(State{std::move(paths), {.filter = std::move(filter)}})) {
  for (const std::filesystem::path& path : state_->paths) {
    if (path != "-" && file_system().status(path).kind != FileKind::Other) continue;
    throw Error(ErrorCode::InvalidArgument, Location{path}, "a pipe cannot be followed",
                "name a log folder");
  }
}
LogFollower::LogFollower(LogFollower&&) noexcept = default;
LogFollower& LogFollower::operator=(LogFollower&&) noexcept = default;
LogFollower::~LogFollower() = default;

std::vector<std::string> LogFollower::poll(const Visitor& visit) {
  for (const Run& run : find_logs(state_->paths, state_->options, /*may_be_empty=*/true).runs) {
    for (const Run::EventFile& file : run.files) state_->read_on(run, file, visit);
  }
  return std::exchange(state_->notes, {});
}

}  // namespace tfkeep
