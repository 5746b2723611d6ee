#include "base/notes.h"

#include <gmock/gmock.h>
#include <tfkeep/runtime.h>

namespace tfkeep::test {
namespace {

TEST(Notes, GoEscapedToTheHandlerOrElseToStderr) {
  static std::string taken;
  testing::internal::CaptureStderr();
  set_note_handler([](const char* note) { taken += note; });
  send_note("run", "one\x1b");
  set_note_handler(nullptr);
  send_note("two");
  EXPECT_EQ(taken, "run: one\\x1b");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "note: two\n");
}

}  // namespace
}  // namespace tfkeep::test
