// A commit without renames. Each object is written on the condition that its name is as it was when
// the plan was made, the first one alone, so that of two writers only one gets further. The
// deciding object comes last. Where that is not enough, the commit waits for its turn.

#include "storage/bucket/bucket_output.h"

#include <fmt/core.h>
#include <tfkeep/runtime.h>

#include <algorithm>
#include <deque>
#include <set>

#include "base/notes.h"
#include "base/threads/look.h"
#include "storage/bucket/address.h"
#include "storage/bucket/commit_turn.h"
#include "storage/bucket/listings.h"
#include "storage/bucket/notice.h"
#include "storage/bucket/requests.h"
#include "storage/bucket/upload.h"
#include "storage/output_file.h"

namespace tfkeep::storage {
namespace {

/// One commit's steps.
class BucketCommit {
 public:
  struct Target {
    Upload* upload = nullptr;
    ObjectName name;
    Condition condition;

    [[nodiscard]] bool overwrites() const { return condition && !condition->empty(); }
  };
  struct OldObject {
    ObjectName name;
    std::string version;
  };

  BucketCommit(const Destination& destination, Existing existing, CommitTurn* turn)
      : destination_(destination), existing_(existing), turn_(turn) {}

  std::vector<Target> targets;
  std::vector<OldObject> replaced;  ///< Those whose names no target takes.
  std::vector<OldObject> obsolete;

  void run() {
    if (!targets.empty() && spoils_old_set()) {
      overwrite_set();
    } else if (!targets.empty()) {
      add_then_decide();
    }
    const Persisting to_the_end({.after_interrupt = Patience::endless});
    try {
      remove_all(replaced);
    } catch (const Error& error) {
      if (turn_ != nullptr && turn_->is_lost()) throw;
      throw Error(error.code(), Location{error.path()},
                  "the output is complete, but this old file is still beside it: " + error.cause(),
                  "write the output again");
    }
    if (!tidy([&] { remove_all(obsolete); }))
      send_note(destination_.path, "some of the files that this has replaced could not be deleted");
    if (turn_ != nullptr) turn_->finish();
  }

 private:
  [[nodiscard]] std::span<const Target> followers() const {
    return std::span(targets).first(targets.size() - 1);
  }

  /// Whether the old files stop being a whole before the new ones are one.
  [[nodiscard]] bool spoils_old_set() const {
    return std::ranges::any_of(followers(), &Target::overwrites) ||
           (!followers().empty() && targets.back().overwrites() && !replaced.empty());
  }

  void remove_all(std::vector<OldObject>& objects) {
    side_by_side(objects.size(), [&](std::size_t index) {
      const OnlyWhile held = in_turn();
      service_of(objects[index].name).remove(objects[index].name, objects[index].version);
    });
    objects.clear();
  }

  [[nodiscard]] Error lost_race(const Target& target) const {
    if (existing_ == Existing::Refuse && !target.overwrites())
      return refusal_to_replace(target.name.path());
    return overtaken(destination_.path);
  }

  /// Hold it around each change. A commit that has no turn relies on its conditions alone.
  [[nodiscard]] OnlyWhile in_turn() {
    if (turn_ == nullptr) return OnlyWhile([] {});
    turn_->confirm();
    turn_->note_changing();
    return OnlyWhile([this] { turn_->confirm(); });
  }

  /// A request that has been sent is waited for, since it could take effect after any undoing.
  static bool publish(const Target& target) {
    const Persisting for_the_reply({.after_interrupt = Patience::Seconds(5)});
    return target.upload->publish(target.name, target.condition).has_value();
  }

  /// Until the last step no old object is touched.
  void add_then_decide() {
    bool may_have_happened = false;
    std::vector<char> is_begun(targets.size());
    try {
      const auto add = [&](std::size_t index) {
        throw_if_stopped();
        const OnlyWhile held = in_turn();
        is_begun[index] = 1;
        if (!publish(targets[index])) throw lost_race(targets[index]);
      };
      if (!followers().empty()) {
        add(0);
        side_by_side(followers().size() - 1, [&](std::size_t index) { add(index + 1); });
      }
      throw_if_stopped();
      const OnlyWhile held = in_turn();
      may_have_happened = true;
      if (publish(targets.back())) return;
      may_have_happened = false;
      throw lost_race(targets.back());
    } catch (const Error& error) {
      // A request that got no answer may yet take effect, and then needs the other files.
      if (may_have_happened && dynamic_cast<const Denied*>(&error) == nullptr) throw;
      const bool is_undone = tidy([&] {
        side_by_side(followers().size(), [&](std::size_t index) {
          if (is_begun[index] != 0) targets[index].upload->withdraw(targets[index].name);
        });
      });
      if (is_undone && turn_ != nullptr) turn_->note_undone();
      throw;
    }
  }

  /// A set that keeps its names cannot change in one step. So every old file first gives way to a
  /// notice, and no reader takes old and new files for a set, also of one split.
  void overwrite_set() {
    if (destination_.replaces_input) {
      throw Error(
          ErrorCode::Unsupported, Location{destination_.path},
          "in a bucket, a failure while several files replace their own input would lose it",
          "write to another name");
    }
    const Labels labels{random_id(), label_for_mark(destination_.mark)};
    const std::string notice = new_notice();
    // Not deleted, since a late DELETE could take a rival's file where conditions are ignored.
    const auto put_notice = [&](Target& target) {
      if (!target.overwrites()) return;
      const OnlyWhile held = in_turn();
      target.condition = unless_already_done(
          service_of(target.name).put(target.name, bytes_of(notice), labels, target.condition),
          target.name, labels);
      if (!target.condition) throw overtaken(destination_.path);
    };
    const auto put_file = [&](const Target& target) {
      const OnlyWhile held = in_turn();
      if (!target.upload->publish(target.name, target.condition))
        throw overtaken(destination_.path);
    };
    throw_if_stopped();
    const Persisting to_the_end({.after_interrupt = Patience::endless});
    if (turn_ != nullptr) turn_->confirm();
    try {
      side_by_side(targets.size(), [&](std::size_t index) { put_notice(targets[index]); });
      remove_all(replaced);
      side_by_side(targets.size(), [&](std::size_t index) { put_file(targets[index]); });
    } catch (const Error& error) {
      throw Error(error.code(), Location{error.path()}, error.cause(),
                  "until a writer finishes, the old files are partly replaced and cannot be read; "
                  "write the output again");
    }
  }

  const Destination& destination_;
  const Existing existing_;
  CommitTurn* const turn_;
};

class UploadWriter final : public Writer {
 public:
  explicit UploadWriter(Upload& upload) : upload_(upload) {}
  void write(Bytes bytes) override { upload_.write(bytes); }
  void close() override { upload_.close(); }

 private:
  Upload& upload_;
};

class BucketOutput final : public Output {
 public:
  explicit BucketOutput(Destination destination)
      : destination_(std::move(destination)),
        folder_(destination_.form == Destination::Form::Folder ? destination_.path
                                                               : folder_of(destination_.path)) {
    if (is_web_scheme(scheme_of(folder_))) throw read_only(destination_.path);
  }
  ~BucketOutput() override { discard(); }

  Added add(const Path& path) override {
    const bool is_final = !destination_.has_tentative_names && !destination_.replaces_input;
    const std::lock_guard lock(mutex_);
    Upload& upload =
        uploads_.emplace_back(path, object_name_of(folder_),
                              is_final ? std::optional(object_name_of(path)) : std::nullopt,
                              label_for_mark(destination_.mark));
    return {uploads_.size() - 1, std::make_unique<UploadWriter>(upload)};
  }

  FileNumber adopt(const Path& file, Original original) override {
    if (scheme_of(file) != scheme_of(folder_)) {
      throw Error(ErrorCode::Unsupported, Location{file},
                  "this is not in the same kind of bucket as the output", "copy it there first");
    }
    const ObjectName name = object_name_of(file);
    const std::optional<ObjectInfo> info = Listings::current()->object(name);
    if (!info) throw missing_object(file);
    const FileNumber number = add(destination_.path).number;
    const std::lock_guard lock(mutex_);
    uploads_[number].copy_from(name, *info);
    if (original == Original::Goes) originals_.push_back({name, info->version});
    return number;
  }

  std::unique_ptr<File> read_back(FileNumber number) override {
    return uploads_.at(number).read_back();
  }

  void commit(const std::function<Plan()>& make_plan) override {
    throw_if_interrupted();
    const NewLook look;
    for (Upload& upload : uploads_) upload.wait();
    std::optional<CommitTurn> turn;
    if (needs_turn()) {
      turn.emplace(folder_, destination_);
      Look::again();
    }
    // The versions that the conditions demand are those that the plan has seen.
    const std::shared_ptr<Listings> listings = list_folder();
    const Plan plan = make_plan();
    for (Upload& upload : uploads_) upload.wait();
    BucketCommit steps = steps_for(plan, listings.get(), turn ? &*turn : nullptr);
    Look::again();
    steps.run();
    discard();
  }

 private:
  /// Null for a single file, whose writer need not be allowed to list.
  [[nodiscard]] std::shared_ptr<Listings> list_folder() const {
    if (destination_.form == Destination::Form::File) return nullptr;
    std::shared_ptr<Listings> listings = Listings::current();
    if (destination_.form == Destination::Form::Folder) {
      listings->all_below(object_name_of(folder_));
    } else {
      listings->entries(object_name_of(folder_));
    }
    return listings;
  }

  /// A new checkpoint can do without: its index is written only if there is none.
  [[nodiscard]] bool needs_turn() const {
    if (!destination_.has_index) return destination_.form != Destination::Form::File;
    return list_folder()->object(object_name_of(destination_.predecessor)).has_value();
  }

  /// Without `listings`, a file is written whatever has its name, or only if nothing has.
  BucketCommit steps_for(const Plan& plan, Listings* listings, CommitTurn* turn) {
    const auto version_of = [&](const ObjectName& name) {
      const std::optional<ObjectInfo> info =
          listings != nullptr ? listings->object(name) : std::nullopt;
      return info ? info->version : "";
    };
    BucketCommit steps(destination_, plan.existing, turn);
    const std::set<Path> replaced(plan.replaced.begin(), plan.replaced.end());
    std::set<Path> taken;
    // Going on from the interim names would take a copy of every object.
    for (const Plan::NewFile& file : plan.interim.empty() ? plan.files : plan.interim) {
      const ObjectName name = object_name_of(folder_ / file.name);
      const bool may_replace = plan.existing == Existing::Replace || replaced.contains(file.name);
      const Condition condition =
          listings == nullptr && may_replace ? Condition() : version_of(name);
      const auto& target = steps.targets.emplace_back(
          BucketCommit::Target{&uploads_.at(file.number), name, condition});
      if (target.overwrites() && !may_replace) throw refusal_to_replace(folder_ / file.name);
      if (!target.upload->can_become(name)) throw overtaken(destination_.path);
      taken.insert(file.name);
    }
    const auto old_objects = [&](const std::vector<Path>& names) {
      std::vector<BucketCommit::OldObject> objects;
      for (const Path& each : names) {
        ObjectName name = object_name_of(folder_ / each);
        if (std::string version = version_of(name); !version.empty() && !taken.contains(each))
          objects.push_back({std::move(name), std::move(version)});
      }
      return objects;
    };
    steps.replaced = old_objects(plan.replaced);
    steps.obsolete = old_objects(plan.obsolete);
    steps.obsolete.insert(steps.obsolete.end(), originals_.begin(), originals_.end());
    return steps;
  }

  void discard() noexcept {
    std::vector<Upload*> begun;
    for (Upload& upload : uploads_) {
      upload.cancel();
      if (upload.has_sent_parts()) begun.push_back(&upload);
    }
    // Once the server has failed one, the rest would only wait as long.
    std::atomic<bool> has_failed{false};
    tidy([&] {
      side_by_side(begun.size(), [&](std::size_t index) {
        if (!begun[index]->discard(has_failed ? Upload::Parts::Leave : Upload::Parts::Remove))
          has_failed = true;
      });
    });
    if (has_failed)
      send_note(
          destination_.path,
          "parts of an upload could not be removed; a writer in this folder does so after a week");
  }

  const Destination destination_;
  const Path folder_;
  std::mutex mutex_;
  std::deque<Upload> uploads_;
  std::vector<BucketCommit::OldObject> originals_;
};

}  // namespace

std::unique_ptr<Output> begin_bucket_output(const Destination& destination) {
  return std::make_unique<BucketOutput>(destination);
}

std::string label_for_mark(std::string_view mark) {
  std::string label;
  for (const char each : mark) label += fmt::format("{:02x}", static_cast<unsigned char>(each));
  return label;
}

}  // namespace tfkeep::storage
