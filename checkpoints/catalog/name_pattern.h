#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <string_view>

namespace tfkeep::checkpoints {

/// One pattern of a NameFilter.
class NamePattern {
 public:
  explicit NamePattern(const std::string& text) : text_(text), glob_(with_one_separator(text)) {
    if (glob_.ends_with('/')) glob_.pop_back();
  }

  [[nodiscard]] bool matches(std::string_view name) const {
    if (name == text_) return true;
    const std::string parts = with_one_separator(name);
    for (std::size_t at = 0; at < parts.size();
         at = std::min(parts.find('/', at), parts.size()) + 1) {
      if (fnmatch(glob_.c_str(), parts.c_str() + at, FNM_LEADING_DIR) == 0) return true;
    }
    return false;
  }

 private:
  static std::string with_one_separator(std::string_view name) {
    std::string text(name);
    std::ranges::replace(text, '.', '/');
    return text;
  }

  std::string text_;
  std::string glob_;
};

}  // namespace tfkeep::checkpoints
