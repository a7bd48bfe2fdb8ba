#include "recorder/loops/skip_rule.hpp"

#include <algorithm>
#include <ranges>

namespace memfit::loops {
namespace {

// The reserve can creep for a few steps after the requests have begun to repeat.
constexpr std::uint64_t kRunsAtOneReserve = 2;
// How many runs it takes to notice that the need does not follow the known input sizes.
constexpr std::size_t kRunsOfVaryingSizes = 6;
constexpr std::size_t kUniformRuns = 3;
// Compilers, graph capture and DDP's buckets make the first few iterations unlike the rest.
constexpr std::uint64_t kWarmUpRuns = 4;
constexpr std::uint64_t kRunsOfBlindInputs = 8;
constexpr std::uint64_t kMostFollowUps = 3;

std::int64_t just_above(std::int64_t peak, Bytes job_peak) {
  const Bytes highest = std::max(static_cast<Bytes>(peak), job_peak);
  return static_cast<std::int64_t>(highest + highest / kNegligible);
}

}  // namespace

void SkipRule::ran(const Turn& turn, const Iteration& seen) {
  const bool is_new = !likes_.contains(turn.path);
  const bool follows = last_ && last_->index + 1 == turn.index;
  const Context where = context(last_ ? last_->path : 0, turn.path);
  Like& like = likes_[turn.path];
  Succession& succession = successions_[{turn.previous, turn.path}];

  // A larger input leaves larger blocks behind, which shows neither growth nor the lack of it.
  const Change change = levels_.compare(seen, like.end);
  const bool is_record = histories_[where].novelty(turn.sizes, {}) > Novelty::after_previous;
  const bool grew = change.more_blocks || (change.larger_blocks && !is_record);
  succession.calm = !grew && (succession.calm || !change.larger_blocks);
  succession.grows_since = succession.growing_runs == 0 ? runs_ : succession.grows_since;
  succession.growing_runs = grew              ? succession.growing_runs + 1
                            : succession.calm ? 0
                                              : succession.growing_runs;
  if (succession.runs++ > 0) {
    for (const auto& [stack, rise] : change.rises) {
      succession.later_rises[stack] += rise;
    }
    succession.later_projected += seen.projected;
  }
  last_growth_ = levels_.lasting(change.rises);
  unheld_ += seen.projected;
  // What the job lets go of, as when it clears a list, no longer counts.
  grown_ = std::min(grown_ + (grew ? std::max<std::int64_t>(last_growth_, 0) : 0),
                    runs_ == 0 ? 0 : std::max<std::int64_t>(change.since_first, 0));
  const std::int64_t kept_at_start =
      std::exchange(kept_, grown_ + unheld_ + static_cast<std::int64_t>(seen.all_collected));
  const std::int64_t height = static_cast<std::int64_t>(seen.peak) + unheld_;
  highest_ = std::max(highest_, height);
  collecting_runs_ += seen.collected > 0 ? 1 : 0;
  collected_ += seen.collected;
  peak_ = std::max(peak_, seen.peak);

  const bool new_model = !std::ranges::includes(models_, seen.models);
  models_.insert(seen.models.begin(), seen.models.end());
  const bool contradicts = !turn.trusted && histories_[where].contradicts(turn.sizes, seen);
  const bool disturbed = contradicts && turn.previous != turn.path && follows;
  succession.disturbs = disturbed;
  kept_at_sizes_ = runs_ == 0 ? kept_ : kept_at_sizes_;
  const bool rose = kept_ - kept_at_sizes_ > static_cast<std::int64_t>(peak_) / kOutdated;
  const bool sets_up = grew && succession.runs == 1;
  const bool warms_up = contradicts && runs_ < kWarmUpRuns;
  has_wavered_ = has_wavered_ || contradicts;
  if (turn.ran_new_code || new_model || disturbed || warms_up || (rose && (sets_up || varied()))) {
    forget_sizes();
  }
  // A run that sets something up, such as the optimizer's state, is not like those after it.
  if (!sets_up && !is_new) {
    histories_[where].add(turn.index, turn.sizes, follows ? &last_->sizes : nullptr, seen);
    high_waters_[where].add(last_->sizes, turn.sizes, {kept_at_start, kept_}, height,
                            seen.own_peak);
  }
  for (Like& other : likes_ | std::views::values) {
    other.due = other.due || is_new;
  }
  // The highest peak on this path, with earlier peaks raised by the growth since.
  const auto earlier = static_cast<std::int64_t>(like.fullest) + kept_ - like.kept_before;
  const Bytes fullest =
      std::max<std::int64_t>(static_cast<std::int64_t>(seen.fullest), like.runs < 2 ? 0 : earlier);
  like = {like.runs + 1, new_model, seen.end, GrowthWatch::outline(seen.end), fullest, kept_};

  // After a large input, a few more iterations run until one leaves an ordinary amount behind.
  // Otherwise the next one after the skip would inherit memory that it does not in the real job.
  const SizeHistory& history = histories_[where];
  const bool leaves_much = history.runs() > 0 && history.depends_on_previous() &&
                           !history.is_ordinary(turn.sizes) && history.trend() == 0;
  follow_ups_ = is_record && !last_was_record_ && !history.uniform() ? kMostFollowUps
                : leaves_much && follow_ups_ > 0                     ? follow_ups_ - 1
                                                                     : 0;
  follow_ups_ = turn.trusted ? 0 : follow_ups_;
  last_was_record_ = is_record;
  runs_at_this_reserve_ = seen.reserve_rose ? 0 : runs_at_this_reserve_ + 1;
  requests_ += seen.requests;
  ++runs_;
  last_ = turn;
}

void SkipRule::skipped(std::int64_t allocated, std::int64_t unheld, std::int64_t peak) {
  highest_skipped_ = std::max(highest_skipped_, peak);
  kept_ += allocated + unheld;
  unheld_ += unheld;
}

void SkipRule::forget_sizes() {
  histories_.clear();
  high_waters_.clear();
  kept_at_sizes_ = kept_;
}

bool SkipRule::ready(const Patience::Standing& standing, Conditions conditions,
                     Patience& patience) {
  if (!last_ || runs_ < 2 || follow_ups_ > 0 ||
      (!varied() && !grows() && collected_ == 0 && runs_at_this_reserve_ < kRunsAtOneReserve)) {
    return false;
  }
  const bool is_cheap = Patience::is_cheap(standing, requests_);
  const auto histories = histories_ | std::views::values;
  const bool noisy =
      !last_->trusted && std::ranges::any_of(histories, [](const SizeHistory& history) {
        return history.noisy() && history.trend() == 0;
      });
  if ((last_->blind && runs_ < kRunsOfBlindInputs) ||
      (is_cheap && (last_->blind || noisy || conditions != Conditions::known))) {
    return false;
  }

  double growth = static_cast<double>(collected_);
  for (const auto& [paths, succession] : successions_) {
    growth += succession.growing_runs >= 2 ? static_cast<double>(later_bytes(succession)) : 0;
  }
  const bool matters =
      !standing.iterations_left ||
      growth / static_cast<double>(runs_) * static_cast<double>(*standing.iterations_left) >
          static_cast<double>(peak_) / kNegligible;
  if (matters &&
      ((is_cheap && (grows() || (collecting_runs_ >= 2 && (varied() || likes_.size() > 2)))) ||
       (grows() && !projecting_ && patience.with_growth(standing, runs_of_growth())))) {
    return false;
  }
  projecting_ = grows();

  const bool keeps_erratically = conditions == Conditions::erratic && matters && growth > 0;
  const bool is_unforeseen = keeps_erratically || conditions == Conditions::hidden_sizes;
  doubt_ = is_unforeseen ? Doubt::unforeseen_sizes : find_doubt();
  return !((doubt_ || conditions == Conditions::unknown) && patience.with_doubt(standing));
}

std::optional<Doubt> SkipRule::find_doubt() const {
  if (!last_->trusted &&
      std::ranges::any_of(histories_ | std::views::values, &SizeHistory::unexplained)) {
    return Doubt::unforeseen_sizes;
  }
  const bool close = room_ && is_close(*room_ - headroom().value_or(0), *room_);
  return close && varied() ? std::optional(Doubt::fragmentation) : std::nullopt;
}

bool SkipRule::is_settled(Path previous, Path path) const {
  const auto like = likes_.find(path);
  const auto succession = successions_.find({previous, path});
  if (like == likes_.end() || like->second.runs < 2 || like->second.due ||
      succession == successions_.end() || succession->second.runs < (previous == path ? 1U : 2U)) {
    return false;
  }
  const auto is_steady = [&](const Succession& seen) {
    return !seen.disturbs && (seen.calm || (projecting_ && seen.growing_runs >= 2));
  };
  // An iteration is also to blame for what goes wrong in the one after it.
  for (const auto& [paths, next] : successions_) {
    if (paths.first == path && paths.second != path && next.runs >= 2 && !is_steady(next)) {
      return false;
    }
  }
  // A rare path has its own peak, which rises with the level.
  const bool outdated = previous != path && kept_ - like->second.kept_before >
                                                static_cast<std::int64_t>(peak_) / kOutdated;
  return is_steady(succession->second) && !outdated;
}

Decision SkipRule::judge(Path previous, Path path, const Sizes& previous_sizes,
                         const Sizes& sizes) const {
  const Context where = context(previous, path);
  const bool starts_otherwise = !last_ || where != context(last_->path, path);
  const auto found = histories_.find(where);
  if (found == histories_.end() || found->second.runs() == 0) {
    return starts_otherwise ? Decision::run_after_previous : Decision::run;
  }
  const SizeHistory& history = found->second;
  const Decision run = starts_otherwise || history.depends_on_previous()
                           ? Decision::run_after_previous
                           : Decision::run;
  const std::size_t when_uniform = previous != path ? 1
                                   : has_wavered_   ? kRunsOfVaryingSizes
                                                    : kUniformRuns;
  // Sizes that have explained the common path are trusted on the others.
  const bool is_tried = std::ranges::any_of(histories_ | std::views::values, [](const auto& other) {
    return other.runs() >= kRunsOfVaryingSizes;
  });
  const std::size_t when_varied = is_tried && previous != path ? 2 : kRunsOfVaryingSizes;
  const bool too_few = history.runs() < (history.uniform() ? when_uniform : when_varied);
  const bool is_unsure = too_few || (history.trend() > 0 && previous != path);
  if (!is_settled(previous, path) || (is_unsure && !last_->trusted)) {
    return run;
  }
  switch (history.novelty(sizes, previous_sizes)) {
    case Novelty::none:
      return Decision::skip;
    case Novelty::slightly_larger:
      // Near the limit each of them runs, so that a failure comes at its own step.
      return headroom().value_or(peak_) > static_cast<std::int64_t>(peak_ / 2)
                 ? Decision::run_unless_larger
                 : run;
    default:
      return run;
  }
}

std::int64_t SkipRule::growth(Path previous, Path path) const {
  const auto found = successions_.find({previous, path});
  if (!projecting_ || found == successions_.end() || found->second.runs < 2) {
    return 0;
  }
  return later_bytes(found->second) / static_cast<std::int64_t>(found->second.runs - 1);
}

std::optional<Outlook> SkipRule::outlook(Path previous, Path path, const Sizes& previous_sizes,
                                         const Sizes& sizes, Bytes job_peak) const {
  const Context where = context(previous, path);
  const auto found = high_waters_.find(where);
  if (found == high_waters_.end()) {
    return std::nullopt;
  }
  const HighWater& water = found->second;
  const Ends most =
      water.most(histories_.at(where).depends_on_previous() ? previous_sizes : Sizes{}, sizes);
  const auto on_kept = [&](Ends rise) { return Ends{kept_ + rise.start, kept_ + rise.end}; };
  const std::int64_t seen = just_above(water.peak(), job_peak);
  const std::int64_t fullest = water.fullest() + seen / static_cast<std::int64_t>(kNegligible);
  return Outlook{on_kept(most), on_kept(water.least()), seen, fullest - kept_};
}

bool SkipRule::has_missed_peak(Bytes job_peak) const {
  return highest_skipped_ > just_above(highest_, job_peak);
}

Stretch SkipRule::stretch(Bytes reserved, bool real) const {
  Stretch stretch;
  const std::optional<std::int64_t> left = headroom();
  const auto spare = static_cast<Bytes>(std::max<std::int64_t>(left.value_or(0), 0));
  if (left) {
    // Real blocks may take twice their size in segments, and must fail in an iteration that runs.
    const Bytes unreserved = *room_ - std::min(*room_, reserved);
    stretch.growth = real ? std::max(std::min(spare, unreserved) / 3, spare / 16) : spare;
  }
  for (const SizeHistory& history : histories_ | std::views::values) {
    if (const double trend = history.trend(); trend > 0 && !last_->trusted) {
      const double to_the_limit = left ? static_cast<double>(spare) / trend / 4 : 1e18;
      stretch.iterations = std::min(
          {stretch.iterations, last_->index + 1, static_cast<std::uint64_t>(to_the_limit)});
    }
  }
  return stretch;
}

std::optional<std::int64_t> SkipRule::headroom() const {
  if (!room_) {
    return std::nullopt;
  }
  std::int64_t highest = 0;
  for (const Like& like : likes_ | std::views::values) {
    // A path that ran once may never come again.
    const std::int64_t since = like.runs >= 2 ? kept_ - like.kept_before : 0;
    highest = std::max(highest, static_cast<std::int64_t>(like.fullest) + since);
  }
  return static_cast<std::int64_t>(*room_) - highest;
}

bool SkipRule::varied() const {
  return !std::ranges::all_of(histories_ | std::views::values, &SizeHistory::uniform);
}

std::int64_t SkipRule::later_bytes(const Succession& succession) const {
  return levels_.lasting(succession.later_rises) + succession.later_projected;
}

std::uint64_t SkipRule::runs_of_growth() const {
  std::uint64_t since = runs_;
  for (const Succession& seen : successions_ | std::views::values) {
    since = seen.growing_runs >= 2 ? std::min(since, seen.grows_since) : since;
  }
  return runs_ - since;
}

SkipRule::Context SkipRule::context(Path previous, Path path) const {
  const auto before = likes_.find(previous);
  return {path, before == likes_.end() ? 0 : before->second.outline};
}

}  // namespace memfit::loops
