#include "cli/output.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/text.h"
#include "cli/progress_bar.h"
#include "storage/streams.h"

namespace tfkeep::cli {
namespace {

constexpr std::size_t flush_size = std::size_t{64} << 10;

std::string& unflushed() {
  static std::string text;
  return text;
}

}  // namespace

void print(std::string_view text) {
  unflushed() += text;
  if (unflushed().size() >= flush_size) flush_printed();
}

void flush_printed() {
  if (unflushed().empty()) return;
  ProgressBar::erase();
  const std::string text = std::exchange(unflushed(), {});
  storage::standard_output()->write(bytes_of(text));
}

void note(std::string_view line) {
  flush_printed();
  ProgressBar::erase();
  std::fputs((printable(line) + "\n").c_str(), stderr);
}

std::optional<std::size_t> terminal_width() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col != 0 ? size.ws_col : 80;
}

std::string styled(std::string_view text, Style style) {
  static const bool in_colour = isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  if (!in_colour || style == Style::Plain) return std::string(text);
  constexpr int codes[] = {0, 1, 2, 31, 32, 33, 34, 35, 36};
  return fmt::format("\x1b[{}m{}\x1b[0m", codes[static_cast<int>(style)], text);
}

}  // namespace tfkeep::cli
