// Drives managers on one folder for test_manager_model.py: a command on each line of stdin, and a
// line of names in answer. "-" stands for an argument that is left out.

#include <fmt/format.h>
#include <tfkeep/checkpoint_manager.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/checkpoint_state.h>

#include <iostream>
#include <map>
#include <sstream>

namespace tfkeep::test {
namespace {

using Path = std::filesystem::path;

struct Trainer {
  Trainer(const Path& folder, ManagerOptions options)
      : manager(checkpoint, folder, std::move(options)) {
    checkpoint.add("time", Tensor::view_of(std::span(&time, 1), Shape{}));
  }
  double time = 0;  // Of the save, which tells one checkpoint from another.
  Checkpoint checkpoint;
  CheckpointManager manager;
};

std::string name_of(const std::optional<Path>& prefix) { return prefix ? prefix->filename() : "-"; }

std::string names_of(const std::vector<Path>& prefixes) {
  std::string names;
  for (const Path& prefix : prefixes) names += name_of(prefix) + " ";
  return names;
}

template <class Number>
std::optional<Number> next_number(std::istream& words) {
  std::string word;
  words >> word;
  return word == "-" ? std::nullopt : std::optional(static_cast<Number>(std::stod(word)));
}

class Driver {
 public:
  explicit Driver(Path folder) : folder_(std::move(folder)) {}

  /// A line is the time, the verb, a checkpoint_name, and the verb's own arguments.
  std::string answer(std::istream& words) {
    std::string verb;
    std::string name;
    words >> now_ >> verb >> name;
    if (verb == "start") return start(name, words);
    if (verb == "latest") return name_of(latest_checkpoint(folder_));
    if (verb == "open") return name_of((reader_ = load_checkpoint(folder_))->origin().path);
    if (verb == "read")
      return fmt::to_string(reader_->read("time/.ATTRIBUTES/VARIABLE_VALUE").values<double>()[0]);
    if (verb == "save_plainly") {
      Checkpoint checkpoint;
      checkpoint.add("time", Tensor::scalar(now_));
      return name_of(checkpoint.save(folder_ / name));
    }

    Trainer& trainer = trainers_.at(name);
    if (verb == "listed") return names_of(trainer.manager.checkpoints());
    if (verb == "best") return names_of(trainer.manager.best_checkpoints());
    if (verb == "restore") {
      const Resumption resumption = trainer.manager.restore_or_initialize();
      return fmt::format("{} {}", name_of(resumption.prefix), trainer.time);
    }
    trainer.time = now_;
    return name_of(
        trainer.manager.save({next_number<std::int64_t>(words), next_number<double>(words)}));
  }

 private:
  std::string start(const std::string& name, std::istream& words) {
    trainers_.erase(name);
    trainers_.try_emplace(
        name, folder_,
        ManagerOptions{.max_to_keep = next_number<std::size_t>(words),
                       .keep_checkpoint_every_n_hours = next_number<double>(words),
                       .keep_best = next_number<std::size_t>(words).value_or(0),
                       .checkpoint_name = name,
                       .clock = [this] { return now_; }});
    return {};
  }

  Path folder_;
  double now_ = 0;
  std::map<std::string, Trainer> trainers_;
  std::unique_ptr<TensorSource> reader_;
};

}  // namespace
}  // namespace tfkeep::test

int main(int /*count*/, char** arguments) {
  tfkeep::test::Driver driver(arguments[1]);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    try {
      std::cout << driver.answer(words) << '\n' << std::flush;
    } catch (const std::exception& error) {
      std::cout << "error " << error.what() << '\n' << std::flush;
    }
  }
}
