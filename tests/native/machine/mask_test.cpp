// Each property spells a known choice of devices in ways that the vendor allows, spoils it in a way
// whose effect the vendor's rules state, and expects that effect.
#include <gtest/gtest.h>

#include <map>

#include "machine/amd/mask.hpp"
#include "machine/intel/mask.hpp"
#include "machine/nvidia/mask.hpp"
#include "seeded.hpp"

namespace memfit::machine {
namespace {

using Texts = std::vector<std::string>;
using Indices = std::vector<int>;

constexpr int kCases = 3000;

std::string joined(const Texts& entries) {
  std::string mask;
  for (const std::string& entry : entries) {
    mask += entry + ',';
  }
  return mask.substr(0, mask.size() - 1);
}

// They differ first in their seventh character.
Texts uuids_for(std::size_t count) {
  Texts uuids;
  for (std::size_t index = 0; index < count; ++index) {
    uuids.push_back("GPU-ab" + std::string(1, "0123456789abcdef"[index]) + "def0123456789");
  }
  return uuids;
}

std::string unique_prefix(const std::string& uuid, Seeded& random) {
  return uuid.substr(0, 7 + random.below(14));
}

std::string padded(const std::string& entry, Seeded& random) {
  return std::string(random.below(2), ' ') + entry + std::string(random.below(2), ' ');
}

// A choice of devices and its spelling, with a place at which to spoil it.
struct Case {
  explicit Case(int seed)
      : random(seed),
        uuids(uuids_for(2 + random.below(14))),
        chosen(random.some_of(uuids.size())),
        cut(1 + static_cast<long>(random.below(chosen.size()))) {}

  [[nodiscard]] std::string with(const std::string& entry) const {
    Texts spoilt = entries;
    spoilt.insert(spoilt.begin() + cut, entry);
    return joined(spoilt);
  }
  [[nodiscard]] Indices before_cut() const { return {chosen.begin(), chosen.begin() + cut}; }
  std::string repeat() { return with(entries[random.below(cut)]); }
  [[nodiscard]] std::string past_the_end() const { return std::to_string(uuids.size()); }

  Seeded random;
  Texts uuids;
  Indices chosen;
  long cut;
  Texts entries;
};

TEST(Masks, CudaEndsAtABadEntryAndIsVoidedByARepeat) {
  for (int seed = 0; seed < kCases; ++seed) {
    Case test(seed);
    const bool by_uuid = test.random.one_in(2);
    for (const int index : test.chosen) {
      const std::string number =
          std::to_string(index) + test.random.pick<std::string>({"", "gpu2"});
      test.entries.push_back(
          padded(by_uuid ? unique_prefix(test.uuids[index], test.random) : number, test.random));
    }
    const auto visible = [&](const std::string& mask) {
      return visible_devices(mask.c_str(), test.uuids);
    };
    const std::string other_kind = by_uuid ? "0" : test.uuids[0];
    const std::string bad = test.with(
        test.random.pick<std::string>({"-1", "", "x", "GPU-ab", "GPU-ff", "99999999999999999999",
                                       test.past_the_end(), other_kind}));
    ASSERT_EQ(visible(joined(test.entries)), test.chosen) << joined(test.entries);
    ASSERT_EQ(visible(bad), test.before_cut()) << bad;
    ASSERT_EQ(visible(test.repeat()), Indices{}) << seed;
  }
}

TEST(Masks, RocrEndsAtABadEntryOrARepeat) {
  for (int seed = 0; seed < kCases; ++seed) {
    Case test(seed);
    for (const int index : test.chosen) {
      const std::string prefix = unique_prefix(test.uuids[index], test.random);
      const std::string hex = std::string("0x") + "0123456789ABCDEF"[index];
      const std::string octal = '0' + std::to_string(index / 8 * 10 + index % 8);
      test.entries.push_back(
          padded(test.random.pick<std::string>(
                     {std::to_string(index), hex, octal, prefix, lower_case(prefix)}),
                 test.random));
    }
    const std::string bad = test.with(test.random.pick<std::string>(
        {"-1", "", "1x", "08", "GPU-", "GPU-ab", test.uuids[0] + '0', test.past_the_end()}));
    ASSERT_EQ(amd::apply_rocr_mask(joined(test.entries), test.uuids), test.chosen) << seed;
    ASSERT_EQ(amd::apply_rocr_mask(bad, test.uuids), test.before_cut()) << bad;
    ASSERT_EQ(amd::apply_rocr_mask(test.repeat(), test.uuids), test.before_cut()) << seed;
  }
}

TEST(Masks, HipEndsAtABadEntryAndSkipsARepeat) {
  for (int seed = 0; seed < kCases; ++seed) {
    Case test(seed);
    for (const int index : test.chosen) {
      test.entries.push_back(test.random.one_in(2) ? std::to_string(index)
                                                   : unique_prefix(test.uuids[index], test.random));
    }
    const std::string bad = test.with(test.random.pick<std::string>(
        {"-1", "", " 1", "1 ", "01", "0x1", "+1", "GPU-AB1", "gpu-ab1", test.past_the_end()}));
    ASSERT_EQ(amd::apply_hip_mask(joined(test.entries), test.uuids), test.chosen) << seed;
    ASSERT_EQ(amd::apply_hip_mask(bad, test.uuids), test.before_cut()) << bad;
    ASSERT_EQ(amd::apply_hip_mask(test.repeat(), test.uuids), test.chosen) << seed;
  }
}

TEST(Masks, LevelZeroFiltersTilesWithoutReorderingAndSkipsWhatIsNotThere) {
  for (int seed = 0; seed < kCases; ++seed) {
    Case test(seed);
    std::vector<unsigned> tiles(test.uuids.size() / 2, 2);
    tiles.insert(tiles.end(), test.uuids.size() % 2, 0);
    for (const int index : test.chosen) {
      test.entries.push_back(std::to_string(index));
    }
    std::ranges::sort(test.chosen);
    const std::string extra =
        test.with(test.random.pick<std::string>({"0.1", "-1", test.past_the_end()}));
    for (const std::string& mask : {joined(test.entries), extra, test.repeat()}) {
      ASSERT_EQ(intel::apply_affinity_mask(mask, tiles, false).visible, test.chosen) << mask;
    }
  }
}

TEST(Masks, LevelZeroCountsCardsInCompositeMode) {
  for (int seed = 0; seed < kCases; ++seed) {
    Case test(seed);
    std::map<int, intel::Slot> expected;
    for (const int card : test.chosen) {
      const auto tile = static_cast<unsigned>(test.random.below(4));  // 2 is absent, 3 the card.
      test.entries.push_back(std::to_string(card) + (tile < 3 ? '.' + std::to_string(tile) : ""));
      if (tile != 2) {
        expected[card] = {card, tile < 2 ? std::optional(tile) : std::nullopt};
      }
    }
    const std::vector<unsigned> tiles(test.uuids.size(), 2);
    const intel::Layout layout = intel::apply_affinity_mask(joined(test.entries), tiles, true);
    ASSERT_EQ(layout.visible->size(), expected.size()) << joined(test.entries);
    auto next = expected.begin();
    for (const int position : *layout.visible) {
      ASSERT_EQ(layout.slots[position], (next++)->second) << joined(test.entries);
    }
  }
}

TEST(Masks, EmptyHidesEverythingExceptOnIntelAndUnsetHidesNothing) {
  const Texts uuids = uuids_for(2);
  const Indices both = {0, 1};
  EXPECT_EQ(visible_devices("", uuids), Indices{});
  EXPECT_EQ(amd::apply_rocr_mask("", uuids), Indices{});
  EXPECT_EQ(amd::apply_hip_mask("", uuids), Indices{});
  EXPECT_EQ(intel::apply_affinity_mask("", {0, 0}, false).visible, both);
  EXPECT_EQ(visible_devices(nullptr, uuids), both);
  EXPECT_EQ(amd::apply_rocr_mask(std::nullopt, uuids), both);
  EXPECT_EQ(amd::apply_hip_mask(std::nullopt, uuids), both);
  EXPECT_EQ(intel::apply_affinity_mask(std::nullopt, {0, 0}, false).visible, both);
  EXPECT_EQ(amd::apply_hip_mask("GPU-ab", uuids), Indices{0});  // Ambiguous, and still accepted.
}

TEST(Masks, AnyTextGivesDistinctDevicesThatExist) {
  const Texts uuids = {"GPU-a1", "", "GPU-a2", "GPU-b"};
  const Texts pieces = {"0", "1", "3", "9", ",", ",", ".", " ", "-", "x", "GPU-", "a", "b", "\xff"};
  for (int seed = 0; seed < kCases; ++seed) {
    Seeded random(seed);
    std::string mask;
    for (std::uint64_t length = random.below(10); length > 0; --length) {
      mask += random.pick(pieces);
    }
    for (const Indices& visible :
         {visible_devices(mask.c_str(), uuids), amd::apply_rocr_mask(mask, uuids),
          amd::apply_hip_mask(mask, uuids),
          intel::apply_affinity_mask(mask, {0, 0, 0, 0}, random.one_in(2))
              .visible.value_or(Indices{})}) {
      for (const int index : visible) {
        ASSERT_TRUE(index >= 0 && index < 4 && std::ranges::count(visible, index) == 1) << mask;
      }
    }
  }
}

}  // namespace
}  // namespace memfit::machine
