#pragma once

#include <tfkeep/log_plot.h>

#include <vector>

namespace tfkeep::cli::events {

/// Draws plots on stdout in Braille dots, each `width` columns by `height` rows, plus its labels.
void print_plots(const std::vector<Plot>& plots, std::size_t width, std::size_t height);

}  // namespace tfkeep::cli::events
