// The chief asks for a save by writing a request with a fresh token. Workers name their parts after
// it, which keeps those of an earlier, killed attempt out. Removing the request, with a new
// checkpoint in place, says "done". The chief's lock on a file tells that it is alive.

#include <fmt/core.h>
#include <tfkeep/bundle_writer.h>

#include <algorithm>
#include <random>
#include <thread>

#include "base/text.h"
#include "formats/record/crc32c.h"
#include "storage/local/entry_status.h"
#include "storage/local/workspace.h"
#include "storage/output_file.h"
#include "tensor_bundle/bundle/checkpoint_files.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

using Path = std::filesystem::path;
using Clock = std::chrono::steady_clock;

/// Equal for workers whose variables agree in name, dtype and shape.
std::string signature_of(const NamedVariables& variables, std::size_t workers) {
  std::uint32_t crc = 0;
  for (const auto& [name, variable] : variables) {
    crc =
        formats::crc32c(bytes_of(fmt::format("{} {} {}", quote(name), dtype_name(variable.dtype()),
                                             variable.shape().to_string())),
                        crc);
  }
  return fmt::format("{}-{:08x}-", workers, crc);
}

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

constexpr const char* request_name = "request";
constexpr const char* chief_name = ".tfkeep-chief";

/// Ends an attempt, however far it came. A later save takes over whatever fails here.
void clear_attempt(const Path& folder) noexcept {
  try {
    for (const std::string& name : storage::file_system().list(folder)) {
      if (name.starts_with("part-")) storage::file_system().remove(folder / name);
    }
    storage::file_system().remove(folder / request_name);
    storage::clear_killed_writes(folder);
    storage::file_system().remove(folder / chief_name);
    storage::discard_empty_folder(folder);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// Clears the attempts in `folder` whose chief was killed.
void clear_killed_attempts(const storage::FolderLock& lock) {
  for (const std::string& name : storage::file_system().list(lock.folder())) {
    const Path attempt = lock.folder() / name;
    if (!name.ends_with(parts_folder_suffix)) continue;
    try {
      if (storage::entry_status(attempt).kind == storage::FileKind::Folder &&
          storage::lock_if_dead(attempt / chief_name))
        clear_attempt(attempt);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is another program's or user's
    }
  }
}

/// Opens an attempt at `prefix`, and returns the locked file that shows it to be a live one.
std::unique_ptr<File> begin_attempt(const Path& prefix) {
  storage::create_folders(storage::folder_of(prefix));
  const storage::FolderLock lock(storage::folder_of(prefix));
  clear_killed_attempts(lock);
  storage::create_folders(parts_folder(prefix));
  storage::file_system().remove(parts_folder(prefix) / chief_name);
  auto file = storage::file_system().create(parts_folder(prefix) / chief_name,
                                            storage::default_permissions);
  file->try_lock(File::Lock::Exclusive);
  return file;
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
    std::unique_ptr<File> alive;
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
        write_share(served = token);
        fault = "the chief did not merge the parts";
      }
      return false;
    };
    wait_until(is_done, fault);
    storage::discard_empty_folder(folder_);  // This worker may have been the last in it.
  }

 private:
  void gather_and_merge() const {
    std::random_device random;
    const std::string token = fmt::format("{}{:08x}{:08x}", signature_, random(), random());
    storage::write_file(request_, token, storage::OutputFile::Existing::Replace);
    write_share(token);
    std::vector<Path> parts;
    for (std::size_t index = 0; index < worker_.count; ++index) {
      parts.push_back(part_of(token, index));
      wait_until([&] { return storage::is_file(index_path(parts.back())); },
                 fmt::format("worker {} did not write its part", index));
    }
    merge_bundles(parts, prefix_, options_.bundle);
    storage::file_system().remove(request_);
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
      return storage::read_file(request_, 100);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::NotFound) throw;
      return {};
    }
  }

  void wait_until(const std::function<bool()>& is_ready, const std::string& fault) const {
    for (const Clock::time_point start = Clock::now(); !is_ready();) {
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
  if (worker.index >= worker.count) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("there is no worker {} among {}", worker.index, worker.count));
  }
  if (worker.count == 1) return save_checkpoint(prefix, variables, options);
  const JointSave save(prefix, variables, worker, options);
  worker.index == 0 ? save.lead() : save.follow();
}

}  // namespace tfkeep
