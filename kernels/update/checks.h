#pragma once

// What a step verifies before it writes anything. `op` starts each message.

#include <tfkeep/update.h>

#include <span>
#include <string>
#include <string_view>

namespace tfkeep::kernels {

/// `op`, and which of the updates this is.
std::string label_of(std::string_view op, std::span<const Update> updates, std::size_t index);

/// Refuses any dtype but the four float types that rules take.
void require_rule_type(std::string_view op, const Tensor& tensor);

void check_options(std::string_view op, const StepOptions& options);

/// All but the values of the indices.
void check_updates(std::string_view op, const Rule& rule, std::span<const Update> updates,
                   const StepOptions& options);

/// apply_updates() under another name.
StepResult apply_updates_as(std::string_view op, const Rule& rule, std::span<const Update> updates,
                            const StepOptions& options);

}  // namespace tfkeep::kernels
