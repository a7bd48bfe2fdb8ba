#include "recorder/loops/skip_rule.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <utility>

namespace memfit::loops {
namespace {

constexpr std::uint64_t kRows = 1;  // The key of a dimension.
constexpr Path kPlain = 1;
constexpr Path kRare = 2;

// A loop whose iterations allocate through a real meter.
class Job {
 public:
  explicit Job(std::optional<Bytes> room = std::nullopt) : rule(room) {}

  Address allocate(Bytes size, StackId stack = 1) {
    meter.allocated({.address = ++last_, .size = size, .requested = size, .stack = stack});
    return last_;
  }

  void run(Path path, const Sizes& sizes, const std::function<void()>& body) {
    meter.begin();
    meter.note_start();
    body();
    rule.ran({.index = index_++, .previous = previous_, .path = path, .sizes = sizes},
             meter.end(true));
    previous_ = path;
  }

  void step(Bytes size, const Sizes& sizes = {}, Path path = kPlain) {
    run(path, sizes, [&] { meter.freed(allocate(size)); });
  }

  // By default with no time to run on. An iteration takes 100 s.
  bool ready(double budget_seconds = 0) {
    Patience patience(budget_seconds);
    return rule.ready({.mean_seconds = 100, .runs = index_, .iterations_left = 1'000'000},
                      Conditions::known, patience);
  }

  [[nodiscard]] bool skips(const Sizes& sizes = {}, Path path = kPlain) const {
    return rule.judge(previous_, path, sizes, sizes) == Decision::skip;
  }

  IterationMeter meter;
  SkipRule rule;

 private:
  Address last_ = 0;
  std::uint64_t index_ = 0;
  Path previous_ = 0;
};

TEST(SkipRule, AnIterationIsSkippedOnlyOnceItsLikeHasRepeated) {
  Job job;
  job.step(kMiB);
  job.step(kMiB);
  EXPECT_FALSE(job.skips());
  job.step(kMiB);
  job.step(kMiB);
  EXPECT_TRUE(job.ready() && job.skips());
  EXPECT_FALSE(job.skips({}, kRare));

  job.step(8 * kMiB, {}, kRare);
  EXPECT_FALSE(job.skips()) << "the one after anything new runs";
}

TEST(SkipRule, OnlyALargerInputRuns) {
  Job job;
  for (const std::int64_t rows : {5, 9, 40, 7, 30, 35, 6, 8, 7, 9}) {
    job.step(rows * kMiB, {{kRows, rows}});
  }
  EXPECT_TRUE(job.ready());
  EXPECT_FALSE(job.rule.doubt());
  EXPECT_TRUE(job.skips({{kRows, 40}}));
  EXPECT_FALSE(job.skips({{kRows, 41}}));
}

TEST(SkipRule, SizesWithNoCauseAndCloseFitsAreDoubted) {
  Job hidden;
  Job close(45 * kMiB);
  for (const std::int64_t rows : {5, 9, 40, 7, 30, 35, 6, 8, 7, 9}) {
    hidden.step(rows * kMiB);
    close.step(rows * kMiB, {{kRows, rows}});
  }
  ASSERT_TRUE(hidden.ready() && close.ready());
  EXPECT_EQ(hidden.rule.doubt(), Doubt::unforeseen_sizes);
  EXPECT_EQ(close.rule.doubt(), Doubt::fragmentation);
}

TEST(SkipRule, GrowthIsSkippedOnlyWithItsProjection) {
  Job job(1000 * kMiB);
  for (int step = 0; step < 10; ++step) {
    job.run(kPlain, {}, [&] { job.allocate(kMiB, 7); });
  }
  EXPECT_FALSE(job.skips());
  ASSERT_TRUE(job.ready());
  EXPECT_EQ(job.rule.growth(kPlain, kPlain), kMiB);
  EXPECT_EQ(job.rule.witness(), 7);
  EXPECT_EQ(job.rule.stretch(0, false).growth, 990 * kMiB);
}

TEST(SkipRule, GrowthThatBeginsLateIsWatchedAsLongAsAny) {
  constexpr double kBudget = 20'000;  // Its share for growth is ten iterations.
  Job job;
  for (int index = 0; index < 30; ++index) {
    job.step(kMiB);
  }
  const auto leak = [&](int count) {
    for (int index = 0; index < count; ++index) {
      job.run(kPlain, {}, [&] { job.allocate(kMiB); });
    }
  };
  leak(8);
  EXPECT_FALSE(job.ready(kBudget));
  leak(4);
  EXPECT_TRUE(job.ready(kBudget));
}

TEST(SkipRule, ABatchThatGoesUpAndDownDoesNotHideALeak) {
  Job job(1000 * kMiB);
  Address batch = job.allocate(kMiB, 3);
  for (const std::int64_t rows : {90, 80, 85, 60, 70, 50, 40, 45, 20, 10}) {
    job.run(kPlain, {{kRows, rows}}, [&] {
      job.meter.freed(std::exchange(batch, job.allocate(rows * kMiB, 3)));
      job.allocate(kMiB, 7);
    });
  }
  ASSERT_TRUE(job.ready());
  EXPECT_EQ(job.rule.growth(kPlain, kPlain), kMiB);
}

TEST(SkipRule, ASkippedPeakIsMissedUntilARunPassesIt) {
  Job job;
  job.step(10 * kMiB);
  job.rule.skipped(0, 0, 50 * kMiB);
  EXPECT_TRUE(job.rule.has_missed_peak(0));
  EXPECT_FALSE(job.rule.has_missed_peak(60 * kMiB)) << "the job has been higher elsewhere";
  job.step(51 * kMiB);
  EXPECT_FALSE(job.rule.has_missed_peak(0));
}

TEST(HighWater, AnInputRisesNoMoreThanALargerOneDid) {
  HighWater water;
  water.add({}, {{kRows, 40}}, {100, 110}, 500, 400);
  water.add({}, {{kRows, 10}}, {200, 210}, 300, 100);
  EXPECT_EQ(water.most({}, {{kRows, 8}}).start, 100);
  EXPECT_EQ(water.most({}, {{kRows, 8}}).end, 90);
  EXPECT_EQ(water.most({}, {{kRows, 11}}).start, 400);
  EXPECT_EQ(water.least().start, 0) << "the runs disagree, so an input may need nothing";
  EXPECT_EQ(water.fullest(), 200);
}

TEST(IterationMeter, ABlockIsNoLongerCollectedOnceItsListIsLost) {
  Job job;
  const Address entry = job.allocate(kMiB);
  EXPECT_EQ(job.meter.collect(entry), kMiB);
  job.meter.uncollect(entry);
  job.meter.uncollect(entry);
  EXPECT_EQ(job.meter.collected(), 0);
  EXPECT_EQ(job.meter.collect(entry), kMiB);
}

TEST(IterationMeter, AProjectionEndsWhenTheJobLetsGo) {
  Job job;
  const std::array kept = {job.allocate(kMiB), job.allocate(kMiB), job.allocate(kMiB)};
  job.meter.project(1, 50 * kMiB);
  EXPECT_FALSE(job.meter.freed(kept[0]));
  EXPECT_EQ(job.meter.projected(0), 50 * kMiB);
  EXPECT_EQ(job.meter.freed(kept[1]), 0);
  EXPECT_EQ(job.meter.projected(0), 0);
}

}  // namespace
}  // namespace memfit::loops
