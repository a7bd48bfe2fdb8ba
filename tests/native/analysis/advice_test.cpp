// tests/analysis/advice/ follows the advice in real jobs. Here are recordings that are hard to get
// from one.
#include "analysis/advice/advice.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "analysis/advice/trace.hpp"
#include "caching_job.hpp"

namespace memfit::advice {
namespace {

constexpr Bytes kGiB = 1024 * kMiB;
constexpr StackId kLoop = 1;
constexpr StackId kEvaluation = 2;

class Job : public CachingJob {
 public:
  using CachingJob::CachingJob;

  std::vector<Advice> advice() { return advise(finish(), {0, capacity(), 0}, Catalogue({})); }
};

void outgrow_the_cache(Job& job) {
  for (Bytes size = 100 * kMiB; size <= 500 * kMiB; size += 100 * kMiB) {
    job.free(job.allocate(size));
  }
}

TEST(Trace, ReleasesForLackOfMemoryAreNotTheJobs) {
  Job job({.capacity = kGiB});
  outgrow_the_cache(job);
  job.empty_cache();
  job.write(record::Segment{0, 1, 50 * kMiB});
  job.allocate(kMiB);
  job.write(record::Segment{0, 1, 50 * kMiB, true});
  job.allocate(kMiB);
  EXPECT_EQ(Trace::read(job.finish(), 0).cache_emptied, std::vector<Moment>{10});
}

TEST(Trace, ARepeatedStepFreesWhatTheLastLeftBehind) {
  Job job;
  std::optional<allocator::Block> output;
  for (int step = 0; step < 2; ++step) {
    if (const auto old = std::exchange(output, job.allocate(kGiB, kLoop))) {
      job.free(*old);
    }
    job.learn();
  }
  Trace trace = Trace::read(job.finish(), 0);
  trace.repeat_last_step();
  trace.repeat_last_step();
  EXPECT_EQ(trace.step_ends, (std::vector<Moment>{3, 7, 11, 15}));
  EXPECT_EQ(trace.spans.size(), 8);
  EXPECT_EQ(std::ranges::count(trace.tensors, kNever, &Tensor::death), 1);
}

TEST(Advice, SettingsAreAddedToTheJobsOwn) {
  Job job({.settings = "max_split_size_mb:600"}, "max_split_size_mb:600");
  outgrow_the_cache(job);
  const Advice best = job.advice().at(0);
  EXPECT_EQ(best.change.settings, "max_split_size_mb:600,expandable_segments:True");
  EXPECT_EQ(best.after.reserved, 500 * kMiB);
  EXPECT_EQ(best.saving, 1000 * kMiB);
  EXPECT_FALSE(best.change.bound);
}

TEST(Advice, ATraceWithPartsMissingGivesOnlyABound) {
  for (const Record& sign :
       {Record{record::Assumption{"starts_mid_run"}}, Record{record::SkippedSteps{5}}}) {
    Job job;
    job.write(sign);
    outgrow_the_cache(job);
    EXPECT_TRUE(job.advice().at(0).change.bound);
  }
}

TEST(Advice, WhatWasFreeAtTheErrorStandsForAnUnknownCapacity) {
  Job job;
  job.free(job.allocate(kGiB));
  job.allocate(2 * kMiB);
  job.write(record::Property{"free_at_oom", std::to_string(100 * kMiB)});
  job.write(record::OutOfMemory{0, kGiB});
  const Advice best = job.advice().at(0);
  EXPECT_EQ(best.change.settings, "expandable_segments:True");
  EXPECT_TRUE(best.fixes && best.lower_bound);
}

TEST(Advice, ThereIsNoneWithoutAModelOrASetting) {
  Job foreign({}, "backend:cudaMallocAsync");
  Job mac({.kind = DeviceKind::mps, .torch = {2, 13}});
  Job windows({}, "", R"(C:\work\job.py)");
  for (Job* job : {&foreign, &mac, &windows}) {
    outgrow_the_cache(*job);
    EXPECT_TRUE(job->advice().empty());
  }
}

TEST(Advice, ResultsThatAnEvaluationCollectsCanGo) {
  Job job({.kind = DeviceKind::cpu});
  job.during(Phase::forward);
  job.learn();
  std::vector<allocator::Block> results;
  for (int batch = 0; batch < 5; ++batch) {
    job.during(Phase::inference, [&] { results.push_back(job.allocate(kGiB, kEvaluation)); });
  }
  for (const allocator::Block& result : results) {
    job.free(result);
  }
  const Advice best = job.advice().at(0);
  EXPECT_EQ(best.change.location->line, 20);
  EXPECT_EQ(best.after.allocated, kGiB);
}

TEST(Advice, GradientBucketsAreNotTheUsersToFree) {
  for (const auto& [file, offered] :
       {std::pair{"torch/nn/parallel/distributed.py", 0}, {"torch/serialization.py", 1}}) {
    Job job({.kind = DeviceKind::cpu});
    job.write(record::Function{file, "make", Origin::framework});
    job.write(record::Stack{kLoop, 1, 1});
    job.allocate(kGiB, kEvaluation + 1);
    job.during(Phase::forward);
    job.learn();
    job.allocate(kGiB);
    EXPECT_EQ(job.advice().size(), offered) << file;
  }
}

TEST(Advice, WhatTheNextCallUsesIsLeftAlone) {
  Job job({.kind = DeviceKind::cpu});
  allocator::Block cache;
  allocator::Block state;
  job.during(Phase::forward, [&] { cache = job.allocate(kGiB, kLoop); });
  job.during(Phase::forward, [&] { state = job.allocate(kGiB, kLoop); });
  job.learn();
  for (int step = 0; step < 3; ++step) {
    const allocator::Block old = state;
    job.write(record::Label{old.address, Category::inputs});
    job.during(Phase::forward, [&] {
      state = job.allocate(kGiB, kLoop);
      job.free(std::exchange(cache, job.allocate(kGiB, kLoop)));
    });
    job.free(old);
    job.learn();
  }
  EXPECT_TRUE(job.advice().empty());
}

Catalogue one_large_card() {
  return Catalogue({{.id = "large",
                     .name = "large",
                     .capability = 80,
                     .sm_count = 1,
                     .total = 80 * kGiB,
                     .overhead_readings = {kMiB}}});
}

TEST(Advice, NoneSaysThatAGrowingJobFits) {
  Job job({.capacity = 40 * kGiB});
  for (int step = 0; step < 12; ++step) {
    job.during(Phase::forward, [&] { job.allocate(kGiB, kLoop); });
    job.learn();
  }
  const std::vector<Advice> advice = advise(
      job.finish(), {.capacity = 40 * kGiB, .leaks = true, .outgrows = true}, one_large_card());
  EXPECT_TRUE(advice.at(0).after.stops_growth);
  for (const Advice& entry : advice) {
    EXPECT_FALSE(entry.fixes || entry.after.verdict == Verdict::fits || entry.change.card);
  }
}

TEST(Advice, ACardMustHoldTheWholeJobAndItsProjectedGrowth) {
  const auto names_card = [](bool whole, Bytes projected) {
    Job job;
    job.write(record::ProjectedGrowth{0, projected});
    job.allocate(10 * kGiB);
    return std::ranges::any_of(
        advise(job.finish(), {.capacity = 8 * kGiB, .whole = whole}, one_large_card()),
        [](const Advice& entry) { return entry.change.card.has_value(); });
  };
  EXPECT_TRUE(names_card(true, 20 * kGiB));
  EXPECT_FALSE(names_card(true, 30 * kGiB));
  EXPECT_FALSE(names_card(false, 0));
}

TEST(Advice, RecordsInAnyOrderDoNoHarm) {
  std::size_t advised = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937_64 chance(seed);
    const auto any_size = [&] { return chance() >> (seed % 5 == 0 ? chance() % 64 : 34); };
    const auto any_phase = [&] { return static_cast<Phase>(chance() % 5); };
    const DeviceKind kind =
        std::array{DeviceKind::cuda, DeviceKind::mps, DeviceKind::cpu}[seed % 3];
    Job job({.kind = kind, .capacity = any_size() * 8});
    StackId stacks = 2;
    for (const char* name :
         {"_multi_tensor_adam", "_multi_tensor_", "_call_impl", "cross_entropy"}) {
      job.write(record::Function{"torch.py", name, Origin::framework});
      job.write(record::Stack{kLoop, stacks - 1, stacks});
      ++stacks;
    }
    for (Position position = 0; position < 200; ++position) {
      const Address address = chance() % 12;
      const auto stack = static_cast<StackId>(chance() % (stacks + 1));
      const std::array<Record, 8> records = {
          record::Allocation{0, address, any_size(), any_size(), chance() % 2, stack, any_phase()},
          record::Free{address},
          record::PhaseBegin{any_phase()},
          record::PhaseEnd{any_phase()},
          record::StepEnd{position + chance() % 30},
          record::Label{address, static_cast<Category>(chance() % 8)},
          record::Reserved{0, any_size()},
          record::Segment{0, address, any_size(), chance() % 2 == 0}};
      job.write(chance() % 400 == 0 ? record::OutOfMemory{0, any_size()}
                                    : records.at(chance() % 2 == 0 ? chance() % 2 : chance() % 8));
    }
    advised += job.advice().size();
  }
  EXPECT_GT(advised, 0);
}

}  // namespace
}  // namespace memfit::advice
