#include <fmt/core.h>
#include <tfkeep/summary_writer.h>

#include <cmath>

#include "base/text.h"
#include "events/file_names.h"
#include "events/write/summary_state.h"
#include "storage/paths.h"

namespace tfkeep {
using namespace events;

namespace {

double checked_wall_time(const Stamp& stamp) {
  if (!std::isfinite(stamp.wall_time.value_or(0))) {
    throw Error(ErrorCode::InvalidArgument, "a wall time must be a finite number of seconds");
  }
  return stamp.wall_time.value_or(0);
}

[[gnu::flatten]] void append_scalar(EventQueue& queue, std::string_view tag, double value,
                                    const Stamp& stamp) {
  if (!is_ascii(tag)) checked_utf8(tag, "the tag");
  const double wall_time = checked_wall_time(stamp);
  const ScalarEvent event(tag, static_cast<float>(value), stamp.step);
  queue.append(event.size(), !stamp.wall_time,
               [&](std::byte* target) { event.encode(target, wall_time); });
}

}  // namespace

void events::refuse_summary(std::string_view tag, const std::string& cause) {
  throw Error(ErrorCode::InvalidArgument, fmt::format("summary {}: {}", quote(tag), cause));
}

SummaryWriter::State::State(const Path& run_folder, SummaryWriterOptions writer_options)
    : folder(storage::absolute_path(run_folder.empty() ? "." : run_folder)),
      options(std::move(writer_options)),
      queue(folder, options) {}

void SummaryWriter::State::add_event(const Stamp& stamp, field::Number number,
                                     std::string_view content) {
  const std::string event = encode_event(stamp.step, checked_wall_time(stamp), number, content);
  queue.append(event.size(), !stamp.wall_time,
               [&](std::byte* target) { std::memcpy(target, event.data(), event.size()); });
}

void SummaryWriter::State::add_tensor(const Stamp& stamp, std::string_view tag,
                                      const Tensor& tensor, std::string_view plugin,
                                      std::string content) {
  add_event(stamp, field::event::summary,
            encode_tensor_summary(tag, tensor,
                                  {.plugin = std::string(plugin), .content = std::move(content)}));
}

EventQueue& SummaryWriter::State::queue_of(const std::string& run) {
  const Turn turn(fork_safe_gate());
  queue.require_open();
  if (const auto found = runs_below.find(run); found != runs_below.end()) return found->second;
  return runs_below.try_emplace(run, folder / run, options, &queue).first->second;
}

void SummaryWriter::State::finish_all(void (EventQueue::*finish)()) {
  std::vector<EventQueue*> queues{&queue};
  {
    const Turn turn(fork_safe_gate());
    for (auto& [run, below] : runs_below) queues.push_back(&below);
  }
  std::exception_ptr failure;
  for (EventQueue* each : queues) {
    try {
      (each->*finish)();
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

SummaryWriter::SummaryWriter(const Path& folder, SummaryWriterOptions options)
    : state_(std::make_unique<State>(folder, std::move(options))) {}
SummaryWriter::SummaryWriter(SummaryWriter&&) noexcept = default;
SummaryWriter& SummaryWriter::operator=(SummaryWriter&&) noexcept = default;
SummaryWriter::~SummaryWriter() = default;

void SummaryWriter::add_scalar(std::string_view tag, double value, const Moment& at) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return;
  if (summary_context.prefix.empty()) return append_scalar(state_->queue, tag, value, *stamp);
  append_scalar(state_->queue, scoped(tag), value, *stamp);
}

void SummaryWriter::add_scalars(std::string_view tag, const std::map<std::string, double>& values,
                                const Moment& at) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return;
  const std::string full_tag(checked_utf8(scoped(tag), "the tag"));
  const std::string run_start = curve_run_start(full_tag);
  for (const auto& [name, value] : values) {
    append_scalar(state_->queue_of(escaped_file_name(run_start + name)), full_tag, value, *stamp);
  }
}

void SummaryWriter::add_text(std::string_view tag, std::string_view markdown, const Moment& at) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return;
  state_->add_tensor(*stamp, scoped(tag),
                     Tensor::scalar(std::string(checked_utf8(markdown, "the text"))), plugin::text);
}

void SummaryWriter::add_graph_def(std::string_view bytes) {
  state_->add_event({}, field::event::graph_def, bytes);
}

bool SummaryWriter::write(std::string_view tag, const Tensor& tensor,
                          const SummaryMetadata& metadata, const Moment& at) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return false;
  state_->add_event(*stamp, field::event::summary, encode_tensor_summary(tag, tensor, metadata));
  return true;
}

void SummaryWriter::flush() { state_->finish_all(&EventQueue::flush); }

void SummaryWriter::close() { state_->finish_all(&EventQueue::close); }

const Path& SummaryWriter::folder() const noexcept { return state_->folder; }

Path SummaryWriter::path() const { return state_->queue.path(); }

}  // namespace tfkeep
