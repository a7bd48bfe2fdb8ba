#include <gtest/gtest.h>

#include "machine/library.hpp"
#include "machine/survey.hpp"
#include "stand_in_apple.hpp"

namespace memfit::machine {
namespace {

constexpr Bytes kGiB = Bytes{1} << 30;
constexpr std::uint32_t kPagesInGiB = kGiB / 16384;

// 32 GiB, of which 20 are free and 7 are cache.
Machine read_mac(const std::vector<stand_in::Gpu>& gpus,
                 const std::string& metal = STAND_IN_APPLE) {
  *Library(STAND_IN_APPLE).function<stand_in::Mac*()>("stand_in_mac")() = {
      .gpus = gpus,
      .ram = 32 * kGiB,
      .footprint = 3 * kGiB,
      .free = 21 * kPagesInGiB,
      .speculative = kPagesInGiB,
      .file_backed = 5 * kPagesInGiB,
      .purgeable = 2 * kPagesInGiB};
  return read({.root = "",
               .libraries = {.metal = metal, .objc = STAND_IN_APPLE, .system = STAND_IN_APPLE},
               .mac_os = true});
}

TEST(Apple, TheWorkingSetBindsTheGpuWithinOnePool) {
  const Machine mac = read_mac({{"Apple M3 Pro", 22 * kGiB, 2 * kGiB, true, false}});
  ASSERT_EQ(mac.pools.size(), 1U);
  EXPECT_EQ(mac.pools[0].available.bytes, 27 * kGiB);
  EXPECT_EQ(mac.pools[0].reclaimable.bytes, 7 * kGiB);
  EXPECT_EQ(mac.pools[0].own.bytes, 3 * kGiB);
  const Device& gpu = *find(mac, Kind::mps, 0);
  EXPECT_EQ(gpu.name, "Apple M3 Pro");
  EXPECT_EQ(gpu.limit, Limit::metal_working_set);
  EXPECT_EQ(gpu.capacity.bytes, 22 * kGiB);
  EXPECT_EQ(gpu.available.bytes, 20 * kGiB);
  EXPECT_NE(mac.notes.back().text.find("out-of-memory at 37.40 GiB"), std::string::npos);
  const Budget plan = budget(mac, Kind::mps, 0.25);
  EXPECT_EQ(plan.devices.at(0).bytes, 15 * kGiB);
  EXPECT_EQ(plan.host.bytes, 7 * kGiB * 3 / 4);
}

TEST(Apple, ARaisedWorkingSetIsStillBoundByWhatIsFree) {
  const Machine mac = read_mac({{"Apple M3 Pro", 31 * kGiB, 0, true, false}});
  EXPECT_EQ(mac.devices.at(0).available.bytes, 27 * kGiB);
}

TEST(Apple, PyTorchTakesTheDiscreteCardOfAnIntelMac) {
  const Machine mac =
      read_mac({{"Intel UHD", kGiB, 0, true, true}, {"Radeon Pro", 8 * kGiB, 0, false, false}});
  const Device& gpu = *find(mac, Kind::mps, 0);
  EXPECT_EQ(gpu.name, "Radeon Pro");
  EXPECT_NE(gpu.pool, kHostPool);
  EXPECT_FALSE(gpu.available.bytes);
}

TEST(Apple, WithoutMetalTheHostIsStillKnown) {
  const Machine mac = read_mac({}, "/no/Metal");
  EXPECT_EQ(mac.pools.at(0).capacity.bytes, 32 * kGiB);
  EXPECT_NE(mac.notes.at(0).text.find("/no/Metal"), std::string::npos);
}

}  // namespace
}  // namespace memfit::machine
