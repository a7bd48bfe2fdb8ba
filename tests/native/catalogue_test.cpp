#include <gtest/gtest.h>

#include "catalogue/card.hpp"
#include "catalogue/kernels.hpp"
#include "catalogue/visibility.hpp"

namespace memfit {
namespace {

TEST(Visibility, MasksFollowTheDriversRules) {
  const std::vector<std::string> uuids = {"GPU-aa1", "GPU-aa2", "GPU-b"};
  const std::vector<std::pair<const char*, std::vector<int>>> cases = {
      {nullptr, {0, 1, 2}},
      {"", {}},
      {"2,1", {2, 1}},
      {"0,2,-1,1", {0, 2}},
      {"1,7,0", {1}},
      {"0,0", {}},
      {" 1gpu2 , 2ampere", {1, 2}},
      {"GPU-b,GPU-aa2", {2, 1}},
      {"GPU-b,GPU-aa", {2}},
      {"GPU-b,0", {2}},
      {"0,GPU-b", {0}},
      {"99999999999999999999", {}},
  };
  for (const auto& [mask, expected] : cases) {
    EXPECT_EQ(visible_devices(mask, uuids), expected) << (mask != nullptr ? mask : "unset");
  }
}

TEST(Kernels, MachineCodeStaysWithinItsGenerationAndPtxDoesNot) {
  EXPECT_EQ(kernels_for(89, "sm_75 sm_80 sm_86 sm_90"), 86);
  EXPECT_EQ(kernels_for(121, "sm_100 sm_120"), 120);
  EXPECT_EQ(kernels_for(120, "sm_80 compute_90"), 90);
  EXPECT_FALSE(kernels_for(70, "sm_75 sm_80 compute_80"));
  EXPECT_FALSE(kernels_for(100, "sm_80 sm_90"));
  EXPECT_FALSE(kernels_for(103, "sm_100a"));
  EXPECT_FALSE(kernels_for(80, ""));
}

TEST(Overhead, OneReadingStillGivesARange) {
  EXPECT_EQ(Overhead::from_readings({300}).high, 450);
  EXPECT_EQ(Overhead::from_readings({700, 100}).low, 100);
  EXPECT_EQ(Overhead::from_readings({700, 100}).high, 700);
}

}  // namespace
}  // namespace memfit
