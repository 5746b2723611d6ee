#pragma once

// Which class wrote an optimizer's state. Keras records only the instance's name, which is the
// class's unless the program chose one. Many classes have Adam's slots, so only known names pass.

#include <tfkeep/object_graph.h>
#include <tfkeep/optimizer_settings.h>

#include <optional>
#include <string>
#include <string_view>

namespace tfkeep::train {

/// tfkeep's optimizers have this child, whose only child is named after their class.
inline constexpr std::string_view class_edge = "_class";

/// The name that the variables of an optimizer carry; empty if they carry none.
std::string recorded_name(const ObjectGraph& graph, const ObjectGraph::Node& optimizer);

/// The class that a recorded name stands for, if that is one of tfkeep's.
std::optional<OptimizerKind> recorded_kind(std::string_view name);

/// Throws Unsupported: no class of tfkeep's has that name.
[[noreturn]] void refuse_class(std::string_view name, const std::string& remedy);

}  // namespace tfkeep::train
