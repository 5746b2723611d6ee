// The chief asks for a save by writing a request with a fresh token. Workers name their parts after
// it, which keeps those of an earlier, killed attempt out. Removing the request, with a new
// checkpoint in place, says "done". The chief holds the name of the parts' folder while it lives.

#include <fmt/core.h>
#include <tfkeep/bundle_writer.h>

#include <algorithm>
#include <random>
#include <set>
#include <thread>

#include "base/require.h"
#include "base/text.h"
#include "base/threads/look.h"
#include "formats/record/crc32c.h"
#include "storage/output_file.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/checkpoint_files.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

using Clock = std::chrono::steady_clock;

/// Equal for workers whose variables agree in name, dtype and shape.
std::string signature_of(const NamedVariables& variables, std::size_t workers) {
  std::uint32_t crc = 0;
  for (const auto& [name, variable] : variables) {
    const std::string spec = fmt::format("{} {} {}", quote(name), dtype_name(variable.dtype()),
                                         variable.shape().to_string());
    crc = formats::crc32c(bytes_of(spec), crc);
  }
  return fmt::format("{}-{:08x}-", workers, crc);
}

/// Each worker saves its parts of partitioned variables, and the chief those that it has whole.
NamedVariables share_of(const NamedVariables& variables, bool is_chief) {
  NamedVariables share;
  for (const auto& [name, variable] : variables) {
    std::vector<Variable::Part> parts = variable.parts();
    std::uint64_t held = 0;
    for (const Variable::Part& part : parts) held += part.tensor.element_count();
    if (held == variable.shape().element_count()) {
      if (is_chief) share.emplace(name, variable);
    } else if (held > 0) {
      std::erase_if(parts,
                    [](const Variable::Part& part) { return part.tensor.element_count() == 0; });
      share.emplace(name, Variable(variable.shape(), std::move(parts)));
    }
  }
  return share;
}

constexpr std::uint64_t longest_token = 100;
constexpr const char* request_name = "request";
/// Tells an attempt's folder from another program's of the same name.
constexpr const char* marker_name = ".tfkeep-chief";

/// Ends an attempt, however far it came. A later save takes over whatever fails here.
void clear_attempt(const Path& folder) noexcept {
  try {
    storage::Store& store = storage::store_of(folder);
    std::vector<Path> files;
    for (const std::string& name : store.list(folder)) {
      if (name.starts_with("part-")) files.push_back(folder / name);
    }
    files.push_back(folder / marker_name);
    storage::clear_killed_writes(folder);
    store.remove(std::vector{folder / request_name}, files);
    store.discard_folder(folder, storage::Store::Contents::Spare);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// Clears the attempts in `folder` whose chief was killed.
void clear_killed_attempts(const Path& folder, const std::set<std::string>& alive) {
  for (const std::string& name : storage::names_in(folder)) {
    if (!name.ends_with(parts_folder_suffix) || alive.contains(name)) continue;
    try {
      const Path marker = Path(name) / marker_name;
      if (storage::lies_in(folder, marker) && storage::is_file(folder / marker))
        clear_attempt(folder / name);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is another program's or user's
    }
  }
}

/// Opens an attempt at `prefix`, and returns the hold that shows it to be a live one.
std::unique_ptr<storage::NameHold> begin_attempt(const Path& prefix) {
  const Path folder = storage::folder_of(prefix);
  auto hold = storage::store_of(folder).hold_name(folder, [&](storage::FolderUpdate& update) {
    if (storage::is_folder(folder)) clear_killed_attempts(folder, update.held_names());
    return parts_folder(prefix).filename().native();
  });
  storage::write_file(parts_folder(prefix) / marker_name, "", storage::Existing::Replace);
  return hold;
}

class JointSave {
 public:
  JointSave(const Path& prefix, const NamedVariables& variables, const Worker& worker,
            const SaveOptions& options)
      : prefix_(prefix),
        folder_(parts_folder(prefix)),
        request_(folder_ / request_name),
        signature_(signature_of(variables, worker.count)),
        share_(share_of(variables, worker.index == 0)),
        worker_(worker),
        options_(options) {}

  void lead() const {
    std::unique_ptr<storage::NameHold> alive;
    try {
      alive = begin_attempt(prefix_);
      gather_and_merge();
    } catch (...) {
      clear_attempt(folder_);
      throw;
    }
    clear_attempt(folder_);
  }

  void follow() const {
    std::string served;
    std::string old_version;
    std::string fault = "the chief did not ask for it";
    const auto is_done = [&] {
      const std::string token = current_request();
      if (token.empty()) return !served.empty() && version_of(prefix_) != old_version;
      if (!token.starts_with(signature_)) {
        fault = "this worker's variables, or its number of workers, differ from the chief's";
      } else if (token != served) {
        old_version = version_of(prefix_);
        served = token;
        write_share(token);
        fault = "the chief did not merge the parts";
      }
      return false;
    };
    wait_until(is_done, fault);
    // This worker may have been the last in it.
    storage::store_of(folder_).discard_folder(folder_, storage::Store::Contents::Spare);
  }

 private:
  void gather_and_merge() const {
    std::random_device random;
    const std::string token = fmt::format("{}{:08x}{:08x}", signature_, random(), random());
    storage::write_file(request_, token, storage::Existing::Replace);
    write_share(token);
    std::vector<Path> parts;
    for (std::size_t index = 0; index < worker_.count; ++index) {
      parts.push_back(part_of(token, index));
      wait_until([&] { return storage::is_file(index_path(parts.back())); },
                 fmt::format("worker {} did not write its part", index));
    }
    merge_bundles(parts, prefix_, options_.bundle);
    storage::store_of(request_).remove({&request_, 1}, {});
  }

  [[nodiscard]] Path part_of(const std::string& token, std::size_t index) const {
    return folder_ / fmt::format("part-{}-{}", token, index);
  }

  void write_share(const std::string& token) const {
    SaveOptions options = options_;
    options.bundle.partial = true;
    save_checkpoint(part_of(token, worker_.index), share_, options);
  }

  [[nodiscard]] std::string current_request() const {
    try {
      return storage::read_file(request_, longest_token);
    } catch (const Error& error) {
      // In a bucket, a file that is removed or replaced while it is read has changed.
      if (error.code() != ErrorCode::NotFound && !storage::is_changed_file(error)) throw;
      return {};
    }
  }

  void wait_until(const std::function<bool()>& is_ready, const std::string& fault) const {
    const auto is_ready_now = [&] {
      const NewLook look;
      return is_ready();
    };
    for (const Clock::time_point start = Clock::now(); !is_ready_now();) {
      throw_if_interrupted();
      const Clock::duration waited = Clock::now() - start;
      if (waited > worker_.timeout) {
        throw Error(
            ErrorCode::Io, Location{prefix_},
            fmt::format("the save was given up after {:g} s: {}", worker_.timeout.count(), fault),
            "restart all workers, which resume from the last checkpoint");
      }
      std::this_thread::sleep_for(std::clamp<Clock::duration>(
          waited / 10, std::chrono::milliseconds(1), std::chrono::milliseconds(200)));
    }
  }

  Path prefix_;
  Path folder_;
  Path request_;
  std::string signature_;
  NamedVariables share_;
  Worker worker_;
  SaveOptions options_;
};

}  // namespace

void save_together(const Path& prefix, const NamedVariables& variables, const Worker& worker,
                   const SaveOptions& options) {
  if (worker.index >= worker.count)
    refuse(fmt::format("there is no worker {} among {}", worker.index, worker.count));
  if (worker.count == 1) return save_checkpoint(prefix, variables, options);
  const JointSave save(prefix, variables, worker, options);
  if (worker.index == 0) return save.lead();
  save.follow();
}

}  // namespace tfkeep
