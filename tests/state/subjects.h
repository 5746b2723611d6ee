#pragma once

// The library's stateful objects, each behind one interface, for interruption_test.cc.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace tfkeep::test {

/// Says what a call did: the number of a record or of a save, for example.
using Token = std::int64_t;
using Tokens = std::vector<Token>;

/// Makes its files and its object in the working folder, under relative names.
class Subject {
 public:
  virtual ~Subject() = default;

  /// One call. nullopt if it says that it did nothing, as a reader does at its end.
  virtual std::optional<Token> use() = 0;
  /// What a tidy program does last. It may add tokens.
  virtual void end(Tokens& /*tokens*/) {}
  /// Back in the first working folder: whether the outcome shows each call of this process, which
  /// gave `tokens`, and each of its children's.
  virtual void check(const Tokens& tokens, const Tokens& childrens) = 0;
};

struct SubjectRow {
  std::string name;
  std::function<std::unique_ptr<Subject>()> make;
  int calls = 10;
  /// Whether a signal handler's call must succeed, and not merely be refused.
  bool serves_handlers = true;
  /// Checks the files of a process that made the calls and exited without end().
  std::function<void(const Tokens&)> check_after_exit = [](const Tokens&) {};

  friend std::ostream& operator<<(std::ostream& out, const SubjectRow& row) {
    return out << row.name;
  }
};

std::vector<SubjectRow> subject_rows();

}  // namespace tfkeep::test
