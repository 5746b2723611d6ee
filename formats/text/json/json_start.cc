#include "formats/text/json/json_start.h"

#include <algorithm>
#include <string>

namespace tfkeep::formats {

bool starts_like_json(std::string_view head) {
  using namespace std::string_view_literals;
  while (head.starts_with("```") || head.starts_with("//") || head.starts_with('#'))
    head.remove_prefix(std::min(head.find('\n'), head.size() - 1) + 1);
  std::string start;
  for (const char character : head) {
    if (" \t\r\n\0\x1e\xef\xbb\xbf\xfe\xff"sv.find(character) == std::string_view::npos)
      start += character;
    if (start.size() == 32) break;
  }
  if (!start.starts_with('[')) return start.starts_with('{');
  if (start.size() == 1 || "{[]\""sv.find(start[1]) != std::string_view::npos) return true;
  // A header may start like "[id],[name]" or "[0];[1]".
  return "-0123456789"sv.find(start[1]) != std::string_view::npos &&
         start.find(']') >= start.size() - 1;
}

}  // namespace tfkeep::formats
