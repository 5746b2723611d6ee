#pragma once

#include <tfkeep/summary_types.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace tfkeep::events {

/// What the scopes of <tfkeep/summary_scope.h> have set on one thread.
struct SummaryContext {
  std::optional<std::int64_t> step;
  std::string_view prefix;
  const std::function<bool()>* condition = nullptr;
};
extern constinit thread_local SummaryContext summary_context;

/// A Moment with its step settled.
struct Stamp {
  std::int64_t step = 0;
  std::optional<double> wall_time;
};

[[noreturn]] void refuse_missing_step();

/// Nullopt if recording is off. Throws InvalidArgument if there is no step.
inline std::optional<Stamp> stamp_if_recording(const Moment& at) {
  const SummaryContext& context = summary_context;
  if (context.condition != nullptr && !(*context.condition)()) return std::nullopt;
  if (!at.step && !context.step) refuse_missing_step();
  return Stamp{at.step ? *at.step : *context.step, at.wall_time};
}

inline std::string scoped(std::string_view tag) {
  return std::string(summary_context.prefix).append(tag);
}

/// Throws InvalidArgument, as "TAG: CAUSE".
[[noreturn]] void refuse_summary(std::string_view tag, const std::string& cause);

/// `tensor` in `dtype`. Refuses strings and complex numbers.
Tensor real_numbers_as(DType dtype, const Tensor& tensor, std::string_view tag);

}  // namespace tfkeep::events
