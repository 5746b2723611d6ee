#include "base/notes.h"

#include <tfkeep/runtime.h>

#include <atomic>
#include <cstdio>

#include "base/paths.h"
#include "base/text.h"

namespace tfkeep {
namespace {

void print_note(const char* note) { std::fprintf(stderr, "note: %s\n", note); }

std::atomic<NoteHandler> note_handler{print_note};

}  // namespace

void set_note_handler(NoteHandler handler) noexcept {
  note_handler = handler != nullptr ? handler : print_note;
}

void base::send_note(const std::string& note) { note_handler.load()(printable(note).c_str()); }

void base::send_note(const Path& path, const std::string& note) {
  send_note(as_named(path).native() + ": " + note);
}

}  // namespace tfkeep
