#pragma once

#include <tfkeep/file.h>

#include <filesystem>
#include <memory>

#include "storage/writer.h"

namespace tfkeep::storage {

std::unique_ptr<File> standard_input();
std::unique_ptr<Writer> standard_output();

/// Opens an existing pipe or device for writing, or stdout for "-". A terminal gets its text
/// escaped.
std::unique_ptr<Writer> open_stream(const std::filesystem::path& path);

/// Whether a thread is writing to a pipe or a terminal, which may never take the bytes. Safe to
/// call from a signal handler.
bool is_writing_to_stream() noexcept;

}  // namespace tfkeep::storage
