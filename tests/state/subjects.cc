#include "tests/state/subjects.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <tfkeep/checkpoint_manager.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/checkpoint_state.h>
#include <tfkeep/embedding_tables.h>
#include <tfkeep/example.h>
#include <tfkeep/log_follower.h>
#include <tfkeep/optimizers.h>
#include <tfkeep/parse_examples.h>
#include <tfkeep/record_index.h>
#include <unistd.h>

#include <atomic>
#include <set>

#include "base/bytes.h"
#include "tests/events/support.h"

namespace tfkeep::test {
namespace {

namespace fs = std::filesystem;
using testing::Each;

constexpr int layers = 40;
constexpr int record_count = 900;

Tokens sorted(Tokens tokens, const Tokens& more = {}) {
  tokens.insert(tokens.end(), more.begin(), more.end());
  std::ranges::sort(tokens);
  return tokens;
}

void expect_distinct(const Tokens& tokens) {
  EXPECT_EQ(std::set(tokens.begin(), tokens.end()).size(), tokens.size());
}

Token number_of(const fs::path& prefix) {
  return std::stoll(prefix.native().substr(prefix.native().rfind('-') + 1));
}

Tensor filled(float value, std::int64_t size = 300) {
  Tensor tensor = Tensor::zeros(DType::Float32, {size});
  std::ranges::fill(tensor.mutable_values<float>(), value);
  return tensor;
}

NamedVariables model() {
  NamedVariables variables;
  for (int layer = 0; layer < layers; ++layer) variables.emplace(std::to_string(layer), filled(7));
  return variables;
}

/// The values that occur in the float tensors whose names start with `start`.
std::set<float> values_in(const TensorSource& source, std::string_view start = {}) {
  std::set<float> values;
  for (const TensorInfo& info : source.tensors()) {
    if (info.dtype != DType::Float32 || !info.name.starts_with(start)) continue;
    const Tensor tensor = source.read(info.name);
    values.insert(tensor.values<float>().begin(), tensor.values<float>().end());
  }
  return values;
}

void expect_whole(const fs::path& prefix) {
  const auto source = load_checkpoint(prefix);
  EXPECT_EQ(source->tensors().size(), layers + 2) << prefix;
  EXPECT_EQ(values_in(*source), std::set{7.0F}) << prefix;
}

/// Large, so that reading and writing them takes many file calls.
std::string payload_of(Token number) { return fmt::format("{:<40000}", number); }

Token number_in(Bytes payload) {
  const Token number = std::stoll(std::string(text_of(payload)));
  EXPECT_EQ(text_of(payload), payload_of(number));
  return number;
}

fs::path written_records(const fs::path& path, Token first = 0, Token end = record_count) {
  RecordWriter writer(path);
  for (Token number = first; number < end; ++number) writer.write(payload_of(number));
  writer.close();
  return path;
}

struct CheckpointSubject : Subject {
  CheckpointSubject() {
    for (const auto& [name, variable] : model()) checkpoint.add(name, variable);
  }
  std::optional<Token> use() override { return number_of(checkpoint.save(stem)); }
  void check(const Tokens& tokens, const Tokens& childrens) override {
    check_files(sorted(tokens, childrens));
  }
  static void check_files(const Tokens& tokens) {
    expect_distinct(tokens);
    for (const Token number : tokens) expect_whole(fmt::format("out/c-{}", number));
  }

  const fs::path stem = fs::absolute("out/c");
  Checkpoint checkpoint;
};

template <bool IsAsynchronous>
struct ManagerSubject : CheckpointSubject {
  std::optional<Token> use() override {
    const auto prefix = manager.save();
    return prefix ? std::optional(number_of(*prefix)) : std::nullopt;
  }
  void end(Tokens& /*tokens*/) override { manager.sync(); }
  void check(const Tokens& tokens, const Tokens& childrens) override {
    check_files(sorted(tokens, childrens));
  }
  static void check_files(const Tokens& tokens) {
    const std::vector<fs::path> kept = checkpoints_in("out");
    EXPECT_EQ(kept.size(), 2);
    std::ranges::for_each(kept, expect_whole);
    EXPECT_THAT(tokens, testing::Contains(number_of(latest_checkpoint("out").value())));
  }

  CheckpointManager manager{
      checkpoint, "out", {.max_to_keep = 2, .checkpoint = {.async = IsAsynchronous}}};
};

struct WatcherSubject : CheckpointSubject {
  std::optional<Token> use() override { return number_of(watcher.next().value()); }
  void check(const Tokens& tokens, const Tokens& /*childrens*/) override { check_files(tokens); }

  CheckpointWatcher watcher{"out", {.timeout = WatchOptions::Seconds(0), .give_up = [this] {
                                      return !CheckpointSubject::use();
                                    }}};
};

/// Steps something that a checkpoint holds, and saves it. The token is the save's number.
struct SteppedSubject : Subject {
  std::optional<Token> use() override {
    step();
    return number_of(checkpoint.save(stem));
  }
  void check(const Tokens& tokens, const Tokens& childrens) override {
    // Each step subtracts 1 from every weight.
    for (const Token number : sorted(tokens, childrens))
      EXPECT_EQ(values_in(*load_checkpoint(fmt::format("out/c-{}", number)), "model").size(), 1);
    checkpoint.write("last");
    EXPECT_EQ(values_in(*load_checkpoint("last"), "model"),
              std::set{-static_cast<float>(tokens.size())});
  }
  virtual void step() = 0;

  static constexpr std::int64_t size = 100'000;
  const fs::path stem = fs::absolute("out/c");
  Checkpoint checkpoint;
};

struct OptimizerSubject : SteppedSubject {
  OptimizerSubject() {
    checkpoint.child("model").add("0", weights[0]);
    checkpoint.child("model").add("1", weights[1]);
    optimizer.build(weights);
    optimizer.track(checkpoint, "optimizer");
  }
  void step() override { optimizer.apply_gradients({ones, ones}); }

  const Tensor ones = filled(1, size);
  const std::vector<Tensor> weights{filled(0, size), filled(0, size)};
  optimizers::SGD optimizer{{.learning_rate = 1}};
};

struct TablesSubject : SteppedSubject {
  TablesSubject() { tables.track(checkpoint.child("model")); }
  void step() override {
    tables.apply_gradients({{"f", Tensor::zeros(DType::Int64, {1})}},
                           {{"f", filled(1, size).reshaped({1, size})}});
  }

  EmbeddingTables tables{
      {{.name = "t",
        .vocabulary_size = 1,
        .dim = size,
        .initializer =
            [](const Tensor& table) { std::ranges::fill(table.mutable_values<float>(), 0); }}},
      {{"f", "t"}},
      {.rule = table_rules::SGD{1}}};
};

struct AverageSubject : Subject {
  std::optional<Token> use() override {
    average.apply();
    return 0;
  }
  void check(const Tokens& tokens, const Tokens& /*childrens*/) override {
    const Tensor result = average.average("w");
    EXPECT_THAT(std::set(result.values<float>().begin(), result.values<float>().end()),
                testing::ElementsAre(testing::FloatNear(std::pow(0.99, tokens.size()), 1e-4)));
  }
  AverageSubject() { std::ranges::fill(weight.mutable_values<float>(), 0); }

  const Tensor weight = filled(1, 100'000);
  ExponentialMovingAverage average{{{"w", weight}}, 0.99};
};

struct RecordWriterSubject : Subject {
  std::optional<Token> use() override {
    const Token number = next++;
    writer.write(payload_of(number));
    return number;
  }
  void end(Tokens& /*tokens*/) override { writer.close(); }
  void check(const Tokens& tokens, const Tokens& childrens) override {
    Tokens found;
    for (RecordReader reader("out/records"); const auto payload = reader.next();)
      found.push_back(number_in(*payload));
    EXPECT_EQ(sorted(found), sorted(tokens, childrens));
  }

  std::atomic<Token> next = 0;
  RecordWriter writer{"out/records"};
};

struct BundleWriterSubject : Subject {
  std::optional<Token> use() override {
    const Token number = next++;
    writer.add(std::to_string(number), values);
    return number;
  }
  void end(Tokens& /*tokens*/) override { writer.commit(); }
  void check(const Tokens& tokens, const Tokens& childrens) override {
    const auto source = load_checkpoint("out/c");
    Tokens found;
    for (const TensorInfo& tensor : source->tensors()) found.push_back(std::stoll(tensor.name));
    EXPECT_EQ(sorted(found), sorted(tokens, childrens));
    EXPECT_THAT(source->verify(), testing::IsEmpty());
  }

  std::atomic<Token> next = 0;
  const Tensor values = filled(7, 100'000);
  BundleWriter writer{"out/c"};
};

struct SummaryWriterSubject : Subject {
  std::optional<Token> use() override {
    // A child goes on from its parent's numbers, so its own go into the token.
    const Token step = Token{getpid()} * 1'000'000 + next++;
    writer.add_scalar("x", 0, step);
    if (step % 10 == 0) writer.flush();
    return step;
  }
  void end(Tokens& /*tokens*/) override { writer.close(); }
  void check(const Tokens& tokens, const Tokens& childrens) override {
    check_files(sorted(tokens, childrens));
  }
  static void check_files(const Tokens& tokens) {
    EXPECT_EQ(sorted(steps_in("out", "x")), sorted(tokens));
  }

  std::atomic<Token> next = 0;
  SummaryWriter writer{"out"};
};

/// Gives the numbers below record_count, each once.
struct SequenceSubject : Subject {
  void end(Tokens& tokens) override {
    while (const auto token = use()) tokens.push_back(*token);
  }
  void check(const Tokens& tokens, const Tokens& /*childrens*/) override {
    EXPECT_EQ(sorted(tokens), steps_below(record_count));
  }
};

struct RecordReaderSubject : SequenceSubject {
  std::optional<Token> use() override {
    const auto payload = reader.next();
    return payload ? std::optional(number_in(*payload)) : std::nullopt;
  }

  RecordReader reader{written_records("in/records.gz")};
};

struct ExampleReaderSubject : SequenceSubject {
  static Dataset written_examples() {
    for (Token part = 0; part < 3; ++part) {
      RecordWriter writer(fmt::format("in/{}.tfrecord", part));
      for (Token number = part; number < record_count; number += 3) {
        Example example;
        example.features["id"] = std::vector{number};
        example.features["padding"] = std::vector{payload_of(0)};
        writer.write(example.serialize());
      }
      writer.close();
    }
    return Dataset(fs::path("in"));
  }
  std::optional<Token> use() override {
    const auto batch = reader.next();
    return batch ? std::optional(batch->at("id").int64s[0]) : std::nullopt;
  }

  ExampleReader reader{written_examples(), {.batch_size = 1}};
};

struct FollowerSubject : Subject {
  std::optional<Token> use() override {
    Token seen = 0;
    writer.add_scalar("x", 0, 0);
    writer.flush();
    follower.poll([&](const std::string&, const LogValue&) { ++seen; });
    return seen;
  }
  void check(const Tokens& tokens, const Tokens& /*childrens*/) override {
    Token seen = std::accumulate(tokens.begin(), tokens.end(), Token{0});
    follower.poll([&](const std::string&, const LogValue&) { ++seen; });
    EXPECT_EQ(seen, steps_in("out", "x").size());
  }

  SummaryWriter writer{"out"};
  LogFollower follower{{"out"}};
};

/// A reader that no call changes. Each call gives 1 if what it read was right.
struct UnchangingSubject : Subject {
  void check(const Tokens& tokens, const Tokens& childrens) override {
    EXPECT_THAT(sorted(tokens, childrens), Each(1));
  }
};

struct SourceSubject : UnchangingSubject {
  SourceSubject() {
    save_checkpoint("in/c", model(), {.shard_count = layers});  // More than a reader keeps open.
    source = load_checkpoint("in/c");
  }
  std::optional<Token> use() override { return values_in(*source) == std::set{7.0F}; }

  std::unique_ptr<TensorSource> source;
};

struct DatasetSubject : UnchangingSubject {
  std::optional<Token> use() override { return count_records(dataset) == 3; }

  const Dataset dataset{written_records("in/records", 0, 3)};
};

struct IndexSubject : UnchangingSubject {
  std::optional<Token> use() override { return records.read(2) == payload_of(2); }

  const IndexedRecords records{written_records("in/records", 0, 3)};
};

struct LogSubject : UnchangingSubject {
  static fs::path written_log() {
    SummaryWriter writer("in");
    log_steps(writer, "x", 0, 5);
    return "in";
  }
  std::optional<Token> use() override { return log.scalars(".", "x").size() == 5; }

  const EventLog log{written_log()};
};

void expect_no_output(const Tokens& /*tokens*/) { EXPECT_FALSE(fs::exists("out")); }

template <class Kind>
std::unique_ptr<Subject> make() {
  return std::make_unique<Kind>();
}

}  // namespace

std::vector<SubjectRow> subject_rows() {
  using Manager = ManagerSubject<false>;
  return {
      {"Checkpoint", make<CheckpointSubject>, 10, true, CheckpointSubject::check_files},
      {"CheckpointManager", make<Manager>, 14, true, Manager::check_files},
      {"AsynchronousManager", make<ManagerSubject<true>>, 14, true, Manager::check_files},
      {"CheckpointWatcher", make<WatcherSubject>, 3},
      {"Optimizer", make<OptimizerSubject>, 5},
      {"EmbeddingTables", make<TablesSubject>, 5},
      {"ExponentialMovingAverage", make<AverageSubject>, 50},
      {"RecordWriter", make<RecordWriterSubject>, 250, false, expect_no_output},
      {"BundleWriter", make<BundleWriterSubject>, 25, false, expect_no_output},
      {"SummaryWriter", make<SummaryWriterSubject>, 100, false, SummaryWriterSubject::check_files},
      {"RecordReader", make<RecordReaderSubject>, 200, false},
      {"ExampleReader", make<ExampleReaderSubject>, 200, false},
      {"LogFollower", make<FollowerSubject>, 10, false},
      {"TensorSource", make<SourceSubject>},
      {"Dataset", make<DatasetSubject>},
      {"IndexedRecords", make<IndexSubject>},
      {"EventLog", make<LogSubject>},
  };
}

}  // namespace tfkeep::test
