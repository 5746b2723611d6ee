#include <tfkeep/checkpoint_analysis.h>
#include <tfkeep/tensor_files.h>

#include "base/failed_request.h"
#include "checkpoints/open/checkpoint_order.h"
#include "formats/resolver/model_folder.h"
#include "storage/store.h"

namespace tfkeep {
namespace {

/// Other programs write a checkpoint in place, so it is there before it is whole.
class NewestWhole {
 public:
  explicit NewestWhole(const Path& folder) : folder_(storage::anchored(folder)) {}

  WatchOptions::Latest operator()() {
    const Clock::time_point now = Clock::now();
    if (now < next_look_) return latest_;
    try {
      look(now);
    } catch (const Error& error) {
      // A checkpoint has gone, or is not whole yet.
      const ErrorCode code = error.code();
      if (code == ErrorCode::InvalidArgument || code == ErrorCode::Interrupted ||
          code == ErrorCode::Unsupported || is_failed_request(error) ||
          (code == ErrorCode::Io && !storage::is_changed_file(error)))
        throw;
      latest_ = {};
    }
    next_look_ = Clock::now() + std::max<Clock::duration>(9 * (Clock::now() - now), pause);
    return latest_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds pause{200};
  static constexpr std::chrono::seconds settling_time{1};

  void look(Clock::time_point now) {
    std::string stamps;
    for (const SavedCheckpoint& one : checkpoints::run_checkpoints(folder_))
      stamps += one.path.native() + storage::status_of(one.path).stamp();
    if (stamps != stamps_) {
      stamps_ = std::move(stamps);
      changed_at_ = now;
      latest_ = {.is_changing = !stamps_.empty()};
    }
    if (stamps_.empty() || !latest_.version.empty() || now - changed_at_ < settling_time) return;
    const Path newest = last_checkpoints(folder_, 1)[0];
    open_tensors(newest)->require_complete();
    const bool is_model = formats::model_weights_among({newest}).has_value();
    latest_ = {is_model ? newest.parent_path() : newest,
               newest.native() + storage::status_of(newest).stamp()};
  }

  Path folder_;
  std::string stamps_;
  Clock::time_point changed_at_;
  Clock::time_point next_look_;
  WatchOptions::Latest latest_;
};

}  // namespace

CheckpointWatcher watch_checkpoints(const Path& folder, WatchOptions options) {
  options.without_state_file = NewestWhole(folder);
  return CheckpointWatcher(folder, std::move(options));
}

}  // namespace tfkeep
