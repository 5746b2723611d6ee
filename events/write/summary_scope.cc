#include <tfkeep/error.h>
#include <tfkeep/summary_scope.h>

#include <utility>

#include "events/write/summary_context.h"

namespace tfkeep {
using namespace events;

constinit thread_local SummaryContext events::summary_context;

std::optional<std::int64_t> default_step() noexcept { return summary_context.step; }

void set_default_step(std::optional<std::int64_t> step) noexcept { summary_context.step = step; }

void events::refuse_missing_step() {
  throw Error(ErrorCode::InvalidArgument, "a summary needs a step",
              "pass one, or call set_default_step()");
}

NameScope::NameScope(std::string_view name)
    : outer_(summary_context.prefix), prefix_(scoped(name)) {
  if (!name.empty() && !name.ends_with('/')) prefix_ += '/';
  summary_context.prefix = prefix_;
}

NameScope::~NameScope() { summary_context.prefix = outer_; }

const std::function<bool()>* RecordIf::enter() noexcept {
  return std::exchange(summary_context.condition, &condition_);
}

RecordIf::~RecordIf() { summary_context.condition = outer_; }

bool should_record() {
  return summary_context.condition == nullptr || (*summary_context.condition)();
}

}  // namespace tfkeep
