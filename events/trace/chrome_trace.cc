#include <tfkeep/trace_export.h>

#include <algorithm>
#include <unordered_map>

#include "events/read/event_decoder.h"
#include "events/trace/chrome_trace.h"
#include "events/trace/xspace_fields.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep {
using namespace events;

namespace {

using NamesById = std::unordered_map<std::int64_t, std::string_view>;

NamesById names_in(std::string_view plane, field::Number map_field) {
  NamesById names;
  for_each_field(plane, map_field, [&](std::string_view entry) {
    const std::string_view naming = field_of(entry, field::map_entry::value);
    const std::string_view display_name = field_of(naming, field::naming::display_name);
    names[integer_of(entry, field::map_entry::key)] =
        display_name.empty() ? field_of(naming, field::naming::name) : display_name;
  });
  return names;
}

/// When the first line starts. Times are written from there, so that a double keeps their digits.
std::int64_t origin_ns(std::string_view xspace) {
  std::int64_t origin = INT64_MAX;
  for_each_field(xspace, field::space::plane, [&](std::string_view plane) {
    for_each_field(plane, field::plane::line, [&](std::string_view line) {
      origin = std::min(origin, integer_of(line, field::line::start_ns));
    });
  });
  return std::max<std::int64_t>(origin, 0);
}

/// Writes each plane as a process, and each of its lines as a thread.
class ChromeTrace {
 public:
  ChromeTrace(std::string_view xspace, storage::OutputFile& file)
      : file_(file), origin_ns_(origin_ns(xspace)) {
    json_.begin_object().field("displayTimeUnit", "ns").key("traceEvents").begin_array();
    for_each_field(xspace, field::space::plane, [&](std::string_view plane) { add_plane(plane); });
    json_.end_array().end_object().end_line();
    file_.append(text_);
  }

 private:
  void add_plane(std::string_view plane) {
    ++process_;
    thread_ = 0;
    span_names_ = names_in(plane, field::plane::event_name);
    stat_names_ = names_in(plane, field::plane::stat_name);
    for_each_field(plane, field::plane::line, [&](std::string_view line) {
      if (thread_++ == 0) add_label("process_name", field_of(plane, field::plane::name));
      add_label("thread_name", field_of(line, field::line::name));
      const std::int64_t start = std::max(integer_of(line, field::line::start_ns), origin_ns_);
      for_each_field(line, field::line::span, [&](std::string_view span) {
        add_span(span, static_cast<double>(start - origin_ns_) * 1e3);
      });
    });
  }

  formats::JsonWriter& begin_event(std::string_view phase, std::string_view name) {
    json_.begin_object().field("ph", phase).field("name", name);
    return json_.field("pid", process_).field("tid", thread_);
  }

  void add_label(std::string_view what, std::string_view name) {
    begin_event("M", what).key("args").begin_object().field("name", name).end_object().end_object();
  }

  void add_span(std::string_view span, double line_start_ps) {
    const auto ps = [&](field::Number number) {
      return static_cast<double>(integer_of(span, number));
    };
    begin_event("X", span_names_[integer_of(span, field::span::name_id)])
        .field("ts", (line_start_ps + ps(field::span::offset_ps)) / 1e6)
        .field("dur", ps(field::span::duration_ps) / 1e6);
    bool has_stats = false;
    for_each_field(span, field::span::stat, [&](std::string_view stat) {
      if (!std::exchange(has_stats, true)) json_.key("args").begin_object();
      add_stat(stat);
    });
    if (has_stats) json_.end_object();
    json_.end_object();
    if (text_.size() < (std::size_t{64} << 10)) return;
    file_.append(text_);
    text_.clear();
  }

  void add_stat(std::string_view stat) {
    using namespace field;
    const std::string_view name = stat_names_[integer_of(stat, stat::name_id)];
    for (auto reader = reader_of(stat); reader.next();) {
      switch (reader.tag_and_type()) {
        case key(stat::real, fixed64):
          json_.field(name, reader.get_double());
          break;
        case key(stat::natural, varint):
          json_.field(name, reader.get_uint64());
          break;
        case key(stat::integer, varint):
          json_.field(name, reader.get_int64());
          break;
        case key(stat::text, delimited):
          json_.field(name, view_of(reader));
          break;
        case key(stat::reference, varint):
          json_.field(name, stat_names_[reader.get_int64()]);
          break;
        default:
          reader.skip();
      }
    }
  }

  storage::OutputFile& file_;
  std::int64_t origin_ns_;
  std::string text_;
  formats::JsonWriter json_{text_};
  std::int64_t process_ = 0;
  std::int64_t thread_ = 0;
  NamesById span_names_;
  NamesById stat_names_;
};

}  // namespace

void events::write_chrome_trace_to(storage::OutputFile file, std::string_view xspace) {
  decoding("a profiler's trace", [&] { const ChromeTrace written(xspace, file); });
  file.commit();
}

void write_chrome_trace(std::string_view xspace, const Path& path, bool replace) {
  write_chrome_trace_to({path, storage::replace_if(replace)}, xspace);
}

}  // namespace tfkeep
