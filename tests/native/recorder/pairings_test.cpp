#include "recorder/loops/pairings.hpp"

#include <gtest/gtest.h>

#include <functional>

#include "recorder/loops/iteration_meter.hpp"
#include "recorder/loops/joint_sizes.hpp"

namespace memfit::loops {
namespace {

constexpr std::uint64_t kRows = 1;  // These two are keys of dimensions.
constexpr std::uint64_t kColumns = 3;
constexpr std::uint64_t kPlain = 1;
constexpr std::uint64_t kRare = 2;

// Each step has an output of 1 MiB for each row, which lives until the next has made its own.
class Epochs {
 public:
  void step(std::int64_t rows, Bytes temporary = 0) {
    meter_.begin(true);
    meter_.freed(std::exchange(output_, allocate(rows * kMiB, 1)));
    if (temporary > 0) {
      meter_.freed(allocate(temporary, 2));
    }
    pairings.ran(index++, temporary > 0 ? kRare : kPlain, {{kRows, rows}},
                 meter_.end(true).footprint);
  }

  void steps(std::initializer_list<std::int64_t> batches) {
    for (const std::int64_t rows : batches) {
      step(rows);
    }
  }

  [[nodiscard]] bool is_open(std::uint64_t path = kRare) const {
    return pairings.is_open(path, meter_.peak_of_only_device());
  }

  Pairings pairings;
  std::uint64_t index = 0;

 private:
  Address allocate(Bytes size, StackId stack) {
    meter_.allocated({.address = ++last_, .size = size, .requested = size, .stack = stack});
    return last_;
  }

  IterationMeter meter_;
  Address last_ = 0;
  Address output_ = 0;
};

TEST(Pairings, APathIsOpenUntilItHasMetTheLargestBatch) {
  Epochs job;
  job.steps({10, 100, 40, 10});
  job.step(10, 60 * kMiB);
  job.step(12, 60 * kMiB);
  EXPECT_TRUE(job.is_open()) << "160 MiB would pass the peak of 140";
  EXPECT_FALSE(job.is_open(kPlain));
  job.step(100, 60 * kMiB);
  EXPECT_FALSE(job.is_open());
}

TEST(Pairings, ATemporaryIsTakenToFollowTheBatchUntilItIsSeenNotTo) {
  Epochs job;
  job.steps({10, 100, 40, 10});
  job.step(10, 20 * kMiB);
  EXPECT_TRUE(job.is_open());
  job.step(12, 20 * kMiB);
  EXPECT_FALSE(job.is_open()) << "120 MiB stay under the peak of 140";
}

TEST(Pairings, ALargestBatchThatMovesShowsShuffling) {
  Epochs job;
  for (int epoch = 0; epoch < 2; ++epoch) {
    job.index = 0;
    job.steps({10, 100, 40});
  }
  EXPECT_FALSE(job.pairings.is_shuffled());
  job.index = 0;
  job.steps({10, 40, 100});
  EXPECT_TRUE(job.pairings.is_shuffled());
}

JointSizes after_runs(const std::function<Bytes(std::int64_t, std::int64_t)>& second_need) {
  JointSizes joint;
  for (const auto& [rows, columns] : {std::pair{90, 10}, {10, 90}, {40, 50}}) {
    Footprint footprint;
    footprint.allocated(1, rows * kMiB, 0, 0);
    footprint.allocated(2, second_need(rows, columns) * kMiB, 1, 0);
    joint.add({{kRows, rows}, {kColumns, columns}}, footprint, 200 * kMiB);
  }
  return joint;
}

TEST(JointSizes, AreLookedForOnlyIfNoSingleSizeExplainsTheNeed) {
  const JointSizes both = after_runs([](auto, auto columns) { return columns; });
  EXPECT_TRUE(both.are_new({{kRows, 60}, {kColumns, 60}}));
  EXPECT_FALSE(both.are_new({{kRows, 60}, {kColumns, 35}}));
  const JointSizes one = after_runs([](auto rows, auto) { return rows; });
  EXPECT_FALSE(one.are_new({{kRows, 60}, {kColumns, 60}}));
}

}  // namespace
}  // namespace memfit::loops
