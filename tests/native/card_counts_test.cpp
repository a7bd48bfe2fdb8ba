#include "analysis/card_counts.hpp"

#include <gtest/gtest.h>

namespace memfit {
namespace {

TEST(CardCounts, EachCardGetsTheFewestThatHoldItsShare) {
  std::vector<Card> cards;
  for (const Bytes gibibytes : {8, 24, 80, 600}) {
    cards.push_back({.id = std::to_string(gibibytes),
                     .name = std::to_string(gibibytes),
                     .capability = 80,
                     .sm_count = 1,
                     .total = gibibytes * 1024 * kMiB,
                     .overhead_readings = {500 * kMiB}});
  }
  // 10 GiB on each card, and 1,024 that are shared out.
  const std::map<std::uint32_t, Bytes> needs = {{2, kMiB * 522 * 1024}, {512, kMiB * 12 * 1024}};
  std::vector<std::optional<std::uint32_t>> counts;
  for (const CardCount& card : count_cards(needs, "sm_80", Catalogue(cards))) {
    counts.push_back(card.count);
  }
  EXPECT_EQ(counts, (std::vector<std::optional<std::uint32_t>>{std::nullopt, 128, 16, 2}));
  EXPECT_TRUE(count_cards(needs, "sm_90", Catalogue(cards)).empty());
}

}  // namespace
}  // namespace memfit
