// What a job needs whose sizes vary, so that its cache piles up.
#include <gtest/gtest.h>

#include "analysis/advice/least_reserve.hpp"
#include "caching_job.hpp"
#include "recorded_job.hpp"

namespace memfit {
namespace {

// Takes 1, 2, ... 10 GiB in turn. Without a limit it keeps all 55.
void rise(CachingJob& job) {
  job.write(record::StepsRestart{StepKind::optimizer});
  for (Bytes size = kGiB; size <= 10 * kGiB; size += kGiB) {
    job.during(Phase::forward, [&] { job.free(job.allocate(size)); });
    job.learn();
  }
}

void skip_other_sizes(CachingJob& job) { job.write(record::SkippedIterations{100, 100, true, 1}); }

Report report_of(CachingJob& job) { return judge(job.end(), std::nullopt, small_catalogue()); }

double needed_gibibytes(const Report& report) {
  return static_cast<double>(report.devices.at(0).needed().value()) / kGiB;
}

TEST(Pressure, CacheThatPilesUpIsNoNeed) {
  CachingJob job;
  rise(job);
  const Report report = report_of(job);
  EXPECT_GT(report.devices.at(0).total(), 55 * kGiB);
  EXPECT_NEAR(needed_gibibytes(report), 10, 0.1);
  EXPECT_EQ(report.cards.at(0).id, "ada12");
}

TEST(Pressure, ASegmentThatALiveBlockPinsIsNeeded) {
  CachingJob job;
  job.free(job.allocate(4 * kGiB));
  job.allocate(2 * kMiB);
  rise(job);
  const Report report = report_of(job);
  EXPECT_NEAR(needed_gibibytes(report), 14, 0.15);
  EXPECT_EQ(report.cards.at(0).id, "ampere40");
}

// From 13 GiB up the old segments are still cached when the small block comes, and it pins one.
TEST(Pressure, TheNeedLiesAboveEveryLimitThatFails) {
  CachingJob job;
  job.free(job.allocate(6 * kGiB));
  const allocator::Block first = job.allocate(7 * kGiB);
  job.allocate(2 * kMiB);
  job.free(first);
  rise(job);
  const advice::Trace trace = advice::Trace::read(job.finish(), 0);
  EXPECT_FALSE(advice::replay(trace, {}, {.capacity = 11 * kGiB}).out_of_memory);
  const auto search = advice::LimitSearch::around(advice::replay(trace, {}, {}));
  EXPECT_EQ(advice::least_reserve(trace, {}, {}, search) / kGiB, 16);
}

TEST(Pressure, SkippedSizesMayPinSegmentsAsLargeAsTheLargestTemporary) {
  CachingJob job;
  job.allocate(20 * kGiB);
  rise(job);
  skip_other_sizes(job);
  EXPECT_NEAR(needed_gibibytes(report_of(job)), 50, 0.1);
}

TEST(Pressure, PyTorchFreesNoCacheForALibraryOrTheDriver) {
  CachingJob library;
  rise(library);
  library.write(record::Segment{0, 1, kMiB});
  library.write(record::Segment{0, 1, kMiB, true});
  EXPECT_GT(needed_gibibytes(report_of(library)), 55);

  CachingJob driver;
  rise(driver);
  driver.write(record::Device{0, "card", std::nullopt, kMiB, kMiB, false});
  EXPECT_GT(needed_gibibytes(report_of(driver)), 55);
}

TEST(Pressure, GrowthThatTheCacheHidesCounts) {
  CachingJob job;
  job.write(record::ProjectedGrowth{0, 3 * kGiB});
  job.write(record::ProjectedGrowth{0, 0});
  rise(job);
  const Report report = report_of(job);
  EXPECT_EQ(report.devices.at(0).projected, 0);
  EXPECT_NEAR(needed_gibibytes(report), 13, 0.1);
}

TEST(Pressure, ACardThatTheCacheFillsIsNotTight) {
  CachingJob job({.capacity = 28 * kGiB + 2 * kMiB});
  job.write(record::Device{0, "card", job.capacity(), 0, 100 * kMiB, true});
  rise(job);
  const Report report = report_of(job);
  EXPECT_EQ(report.devices.at(0).total(), job.capacity());
  EXPECT_FALSE(report.tight);
}

TEST(Pressure, AFitThatSkippedSizesCouldSpoilIsInDoubt) {
  for (const Bytes capacity : {11 * kGiB, 16 * kGiB, 28 * kGiB + 2 * kMiB}) {
    CachingJob job({.capacity = capacity});
    rise(job);
    skip_other_sizes(job);
    const Report report = report_of(job);
    EXPECT_EQ(report.verdict, Verdict::fits);
    EXPECT_EQ(report.coverage.complete(), capacity > 20 * kGiB);
  }
}

TEST(Pressure, NoLoopHasJudgedTheCardThatARecordingIsHeldAgainst) {
  for (const bool is_held : {false, true}) {
    CachingJob job({.capacity = 21 * kGiB});
    if (is_held) {
      job.write(record::Property{"judged_on", "card"});
    }
    job.allocate(20 * kGiB);
    job.learn();
    skip_other_sizes(job);
    EXPECT_EQ(report_of(job).coverage.complete(), !is_held);
  }
}

TEST(Pressure, TheNeedExceedsTheCardThatFailed) {
  RecordedJob failed("turing16");
  const Bytes total = small_catalogue().find("turing16").total;
  CachingJob unlimited;
  unlimited.write(record::Device{0, "turing16", total, 0, 0, false});
  rise(unlimited);
  const Report report = judge(failed.run_out(10 * kGiB), unlimited.end(), small_catalogue());
  EXPECT_GT(report.oom.value().needed, total);
  EXPECT_LT(report.oom->needed, total + kGiB);
  EXPECT_TRUE(report.cards.empty());
}

}  // namespace
}  // namespace memfit
