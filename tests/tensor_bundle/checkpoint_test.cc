#include <gmock/gmock.h>
#include <tfkeep/checkpoint.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/checkpoint_state.h>

#include <latch>

#include "tests/support/faulty_files.h"
#include "tests/support/support.h"
#include "tests/tensor_bundle/tensors.h"

namespace tfkeep::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Program {
  explicit Program(float first) : kernel(counting({2}, first)), moment(counting({2}, first + 10)) {
    const Trackable& weight = checkpoint.child("model").add("kernel", kernel, "dense/kernel");
    checkpoint.child("optimizer").add_slot(weight, "m", moment);
  }
  Tensor kernel;
  Tensor moment;
  Checkpoint checkpoint;
};

TEST(Checkpoint, ReportsWhatIsMissingUnusedOrMismatched) {
  const TempFolder folder;
  Program saved(1);
  saved.checkpoint.add("resized", counting({2}));
  saved.checkpoint.add("dropped", counting({1}));
  saved.checkpoint.write(folder / "c");

  Program changed(0);
  changed.checkpoint.add("resized", counting({3}));
  changed.checkpoint.child("model").add("added", counting({1}));
  EXPECT_THAT(error_from([&] { changed.checkpoint.restore(folder / "c"); }).what(),
              HasSubstr("Missing: model/added. Mismatched: \"resized/"));
  EXPECT_THAT(floats_of(changed.kernel), ElementsAre(0, 1));

  const RestoreReport report = changed.checkpoint.restore(folder / "c", {.allow_partial = true});
  EXPECT_THAT(report.missing, ElementsAre("model/added"));
  EXPECT_THAT(report.unused, ElementsAre("dropped/.ATTRIBUTES/VARIABLE_VALUE"));
  EXPECT_THAT(report.mismatched,
              ElementsAre(HasSubstr("float32 [2] in the checkpoint but float32 [3]")));
  EXPECT_THAT(floats_of(changed.kernel), ElementsAre(1, 2));
  EXPECT_THAT(floats_of(changed.moment), ElementsAre(11, 12));
}

TEST(Checkpoint, CanLeaveTheSlotsAlone) {
  const TempFolder folder;
  Program(1).checkpoint.write(folder / "c");
  Program program(0);
  program.checkpoint.restore(folder / "c", {.skip_slot_variables = true}).assert_consumed();
  EXPECT_THAT(floats_of(program.kernel), ElementsAre(1, 2));
  EXPECT_THAT(floats_of(program.moment), ElementsAre(10, 11));
}

TEST(Checkpoint, RestoresANameBasedCheckpointByTheVariablesOwnNames) {
  const TempFolder folder;
  save_checkpoint(folder / "c",
                  {{"dense/kernel", counting({2}, 5)}, {"global_step", Tensor::scalar(1)}});
  Program program(0);
  const RestoreReport report =
      program.checkpoint.restore(folder / "c", {.skip_slot_variables = true});
  EXPECT_THAT(floats_of(program.kernel), ElementsAre(5, 6));
  EXPECT_THAT(error_from([&] { report.assert_consumed(); }).what(),
              HasSubstr("Unused: global_step"));
}

TEST(Checkpoint, AnAsynchronousSaveKeepsTheValuesOfTheMomentItWasCalled) {
  const TempFolder folder;
  Program program(1);
  std::latch changed(1);
  const FaultyFiles files([&](const FileCall& call) {
    if (call.name == "write") changed.wait();
  });
  std::vector<std::filesystem::path> told;
  const auto tell = [&](const std::filesystem::path& prefix) {
    told = {prefix, *latest_checkpoint(folder.path())};
  };
  const auto prefix =
      program.checkpoint.save(folder / "c", {.async = true, .write_callbacks = {tell}});
  program.kernel.mutable_values<float>()[0] = 99;
  changed.count_down();
  program.checkpoint.restore(prefix).assert_consumed();
  EXPECT_THAT(floats_of(program.kernel), ElementsAre(1, 2));
  EXPECT_THAT(told, ElementsAre(folder / "c-1", folder / "c-1"));
}

TEST(Checkpoint, AnAsynchronousSavesErrorComesAtTheNextCall) {
  const TempFolder folder;
  Program program(1);
  bool failing = true;
  const FaultyFiles files([&](const FileCall& call) {
    if (call.name == "sync" && std::exchange(failing, false)) fail_call(call);
  });
  program.checkpoint.save(folder / "c", {.async = true});
  EXPECT_EQ(error_from([&] { program.checkpoint.save(folder / "c"); }).path(), folder / "c-1");
  EXPECT_EQ(latest_checkpoint(folder.path()), folder / "c-2");
  EXPECT_EQ(program.checkpoint.save(folder / "c"), folder / "c-3");
}

}  // namespace
}  // namespace tfkeep::test
