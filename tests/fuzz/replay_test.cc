#include <gtest/gtest.h>

#include "tests/fuzz/target.h"

namespace tfkeep::fuzz {
namespace {

TEST(FuzzTargets, HoldOnTheirSeeds) {
  ASSERT_FALSE(targets().empty());
  for (const auto& [name, target] : targets()) {
    const Strings seeds = target.seeds(test::testdata(""));
    EXPECT_FALSE(seeds.empty()) << name;
    for (const std::string& seed : seeds)
      EXPECT_NO_THROW(target.run_in_new_folder(seed)) << name << testing::PrintToString(seed);
  }
}

TEST(FuzzTargets, HoldOnWhatOnceBrokeThem) {
  for (const auto& folder : std::filesystem::directory_iterator(test::testdata("findings"))) {
    const Target& target = targets().at(folder.path().filename());
    for (const auto& file : std::filesystem::directory_iterator(folder))
      EXPECT_NO_THROW(target.run_in_new_folder(test::contents_of(file))) << file;
  }
}

}  // namespace
}  // namespace tfkeep::fuzz
