// The keys written here are public: add to them, and never rename or remove one.
#include <array>
#include <sstream>

#include "bindings/places.hpp"

namespace memfit::bindings {
namespace {

constexpr std::array kStages = {"setup", "forward", "backward", "optimizer", "between"};
constexpr std::array kHostParts = {"tensors", "pinned",  "projected", "driver",
                                   "process", "workers", "queues"};
constexpr std::array kLimits = {"card",   "fragmentation", "other_processes", "own_limit",
                                "driver", "private_pool",  "block_size"};

std::vector<std::vector<std::uint64_t>> parse_shapes(const std::string& shapes) {
  std::vector<std::vector<std::uint64_t>> parsed;
  std::istringstream words(shapes);
  for (std::string shape; words >> shape;) {
    std::istringstream sizes(shape);
    parsed.emplace_back();
    for (std::uint64_t size = 0; sizes >> size; sizes.ignore()) {
      parsed.back().push_back(size);
    }
  }
  return parsed;
}

nb::dict assumption_entry(const AssumptionReport& assumption) {
  nb::dict out = place_entry(assumption.location);
  out["kind"] = text(assumption.kind);
  out["count"] = assumption.count;
  if (assumption.detail) {
    out["detail"] = text(*assumption.detail);
  }
  return out;
}

nb::dict card_entry(const CardFit& card) {
  nb::dict out;
  out["id"] = card.id;
  out["basis"] = "modelled";
  out["capacity_bytes"] = card.capacity;
  out["headroom_bytes"] = card.headroom;
  out["tight"] = card.tight;
  out["complete"] = card.complete;
  return out;
}

nb::dict problem_entry(const Problem& problem) {
  nb::dict out = place_entry(problem.location);
  out["kind"] = text(problem.kind);
  out["detail"] = text(problem.detail);
  out["rank"] = problem.rank;
  return out;
}

nb::dict growth_entry(const GrowthReport& growth) {
  nb::dict out = place_entry(growth.location);
  out["basis"] = "modelled";
  out["rank"] = growth.rank;
  out["bytes_per_step"] = growth.per_step;
  out["oom_at_step"] = growth.oom_at_step;
  out["keeper"] = growth.keeper ? nb::object(keeper_entry(*growth.keeper)) : nb::none();
  return out;
}

nb::dict processes_entry(const ProcessesReport& processes) {
  nb::dict out;
  out["count"] = processes.count;
  out["at_once"] = processes.at_once;
  out["command"] = text(processes.command);
  return out;
}

nb::dict serving_entry(const ServingReport& server) {
  const KvCache cache = server.cache.value_or(KvCache{});
  const auto if_known = [&](auto value) { return server.cache ? nb::cast(value) : nb::none(); };
  nb::dict out;
  out["engine"] = text(server.engine);
  out["version"] = text(server.version);
  out["basis"] = "modelled";
  out["stage"] = name_of(kServerStageNames, server.stage);
  out["refusal"] = optional_text(server.refusal);
  out["kv_cache_tokens"] = if_known(cache.low);
  out["kv_cache_tokens_range"] = if_known(std::vector{cache.low, cache.high});
  out["kv_cache_tokens_cold"] = if_known(cache.likely);
  out["kv_cache_tokens_warm"] = cache.warm;
  out["kv_cache_bytes"] = if_known(cache.size);
  out["max_concurrency"] = server.concurrency();
  out["max_model_len"] = server.length;
  out["max_num_seqs"] = server.sequences;
  out["max_num_batched_tokens"] = server.batch_tokens;
  out["weights_bytes"] = server.weights;
  out["activations_bytes"] = server.activations;
  out["graphs_bytes"] = server.graphs;
  out["driver_bytes"] = server.driver;
  return out;
}

nb::dict host_entry(const HostReport& host) {
  nb::dict parts;
  for (std::size_t index = 0; index < kHostParts.size(); ++index) {
    parts[kHostParts[index]] = host.at_peak[index];
  }
  nb::dict out = place_entry(host.location);
  out["rank"] = host.rank;
  out["basis"] = name_of(kBasisNames, host.basis);
  out["peak_bytes"] = host.peak;
  out["node_bytes"] = host.node;
  out["ranks_in_node"] = host.ranks;
  out["capacity_bytes"] = host.capacity;
  out["tight"] = host.tight;
  out["step"] = host.step;
  out["at_peak"] = parts;
  out["holders"] = list_of(host.holders, [](const HostHolder& holder) {
    nb::dict entry = place_entry(holder.location);
    entry["category"] = name_of(kHostParts, holder.part);
    entry["bytes"] = holder.size;
    entry["blocks"] = holder.blocks;
    return entry;
  });
  out["growth"] = list_of(host.rises, [](const HostRise& rise) {
    nb::dict entry;
    entry["category"] = name_of(kHostParts, rise.part);
    entry["from_bytes"] = rise.from;
    entry["to_bytes"] = rise.to;
    return entry;
  });
  return out;
}

nb::dict survived_entry(const SurvivedOom& oom) {
  nb::dict out = place_entry(oom.location);
  out["device"] = oom.device;
  out["step"] = oom.step;
  out["phase"] = name_of(kStages, oom.stage);
  out["requested_bytes"] = oom.requested;
  out["count"] = oom.count;
  return out;
}

nb::dict other_kernels_entry(const OtherKernels& run) {
  nb::dict out;
  out["card"] = run.card;
  out["complete"] = run.complete;
  out["peak_allocated_bytes"] = run.device ? nb::cast(run.device->usage->allocated) : nb::none();
  out["peak_reserved_bytes"] = run.device ? nb::cast(run.device->usage->reserved) : nb::none();
  out["peak_total_bytes"] = run.device ? run.device->total() : std::nullopt;
  out["needed_bytes"] = run.device ? run.device->needed() : std::nullopt;
  return out;
}

// What a message does not say is null.
void add_logged(nb::dict& out, const LoggedOom& logged) {
  const auto& [message, found] = logged;
  out["step"] = nb::none();
  out["phase"] = nb::none();
  out["allocated_bytes"] = found.allocated;
  out["reported_by"] = name_of(kReporterNames, message.reporter);
  out["certain"] = message.is_certain;
  out["warning"] = message.is_warning;
  out["private_pool_bytes"] = message.private_pools;
  out["stray_context_bytes"] = found.stray_contexts;
  out["outside_allocator_bytes"] = message.outside;
  out["process_bytes"] = message.this_process;
  out["longest_sequence"] = message.tokens;
  out["reserved_bytes"] = found.reserved;
  out["free_bytes"] = message.free;
  out["allowed_bytes"] = message.allowed;
  out["needed_at_least_bytes"] = found.needed;
  out["limited_by"] = found.limit ? nb::cast(name_of(kLimits, *found.limit)) : nb::none();
  if (!found.limit && !message.is_of_host() && !message.is_outside_allocator()) {
    out["cause"] = nb::none();
  }
}

nb::dict oom_entry(const OomReport& oom) {
  nb::dict out = place_entry(oom.location);
  out["rank"] = oom.rank;
  out["device"] = oom.device;
  out["step"] = oom.step;
  out["phase"] = name_of(kStages, oom.stage);
  out["requested_bytes"] = oom.requested;
  out["allocated_bytes"] = oom.allocated;
  out["reserved_bytes"] = oom.reserved;
  out["needed_bytes"] = oom.needed;
  out["needed_is_lower_bound"] = oom.needed_is_lower_bound;
  out["later_live_bytes"] = oom.later_live;
  out["cause"] = oom.on_host             ? "host"
                 : oom.private_pool      ? "private_pool"
                 : oom.outside_allocator ? "outside_allocator"
                 : oom.fragmentation     ? "fragmentation"
                                         : "capacity";
  out["in_library"] = place_or_none(oom.in_library);
  out["keepers"] = list_of(oom.keepers, keeper_entry);
  out["own_limit"] = oom.own_limit;
  out["caught"] = oom.caught;
  out["smallest_card"] = oom.smallest_card;
  out["survived"] = list_of(oom.survived, survived_entry);
  out["unlimited_coverage"] =
      oom.unlimited_coverage ? nb::object(to_python(*oom.unlimited_coverage)) : nb::none();
  if (oom.logged) {
    add_logged(out, *oom.logged);
  }
  return out;
}

template <typename Item>
nb::object or_none(const std::optional<Item>& item, nb::dict (*convert)(const Item&)) {
  return item ? nb::object(convert(*item)) : nb::none();
}

}  // namespace

nb::dict to_python(const DeviceReport& device) {
  const record::Device& card = device.card;
  const Usage usage = device.usage.value_or(Usage{});
  const auto if_known = [&](auto value) { return device.usage ? nb::cast(value) : nb::none(); };
  const auto by_category = [&](const CategoryBytes& sizes) {
    nb::dict named;
    for (std::size_t index = 0; index < kCategoryNames.size(); ++index) {
      named[kCategoryNames[index]] = if_known(sizes[index]);
    }
    return named;
  };
  nb::dict peak = place_entry(usage.location);
  peak["in_library"] = place_or_none(usage.in_library);
  peak["step"] = usage.step;
  peak["input_shapes"] = parse_shapes(usage.input_shapes);
  peak["phase"] = name_of(kStages, usage.stage);

  nb::dict out;
  out["name"] = text(card.name);
  out["index"] = torch_index(card);
  out["kind"] = name_of(kDeviceKindNames, card.kind);
  out["rank"] = device.rank;
  out["basis"] = name_of(kBasisNames, device.basis);
  out["capacity_bytes"] = device.capacity();
  out["peak_allocated_bytes"] = if_known(usage.allocated);
  out["peak_reserved_bytes"] = if_known(usage.reserved);
  out["peak_reserved_lagging_bytes"] = device.reserved_lagging;
  out["outside_allocator_bytes"] = if_known(usage.taken - usage.reserved);
  out["other_ranks_bytes"] = if_known(device.other_ranks);
  out["projected_bytes"] = if_known(device.projected);
  out["spare_cache_bytes"] = device.spare_cache > 0 ? if_known(device.spare_cache) : nb::none();
  out["communication_bytes"] = device.communication;
  out["overhead_bytes"] = card.overhead;
  out["overhead_range_bytes"] =
      card.overhead ? nb::cast(std::vector{card.overhead_low ? card.overhead_low : card.overhead,
                                           card.overhead_high})
                    : nb::none();
  out["overhead_growth_bytes"] = if_known(device.overhead_rise);
  out["host_share_bytes"] = if_known(device.host);
  out["between_steps_bytes"] = usage.between_steps;
  out["peak_allocated_warm_bytes"] = device.warm ? nb::cast(device.warm->allocated) : nb::none();
  out["peak_reserved_warm_bytes"] = device.warm ? nb::cast(device.warm->reserved) : nb::none();
  out["peak_total_bytes"] = device.total();
  out["headroom_bytes"] =
      device.capacity() && device.total() && device.basis != Basis::lower_bound
          ? nb::cast(static_cast<std::int64_t>(*device.capacity() - *device.needed()))
          : nb::none();
  out["at_peak"] = by_category(usage.at_peak);
  out["category_peaks"] = by_category(usage.category_peaks);
  out["modelled_bytes"] = if_known(usage.modelled);
  out["peak"] = if_known(peak);
  out["holders"] = holder_entries(usage.holders);
  out["keepers"] = list_of(usage.keepers, keeper_entry);
  out["modules"] = list_of(usage.modules, [](const ModuleShare& share) {
    nb::dict entry;
    entry["name"] = text(share.name);
    entry["category"] = name_of(kCategoryNames, share.category);
    entry["bytes"] = share.size;
    return entry;
  });
  out["streams"] = if_known(device.streams);
  if (device.ends) {
    out["start_allocated_bytes"] = device.ends->start_allocated;
    out["start_reserved_bytes"] = device.ends->start_reserved;
    out["end_allocated_bytes"] = device.ends->end_allocated;
    out["end_reserved_bytes"] = device.ends->end_reserved;
    out["end_holders"] = holder_entries(device.ends->end_holders);
  }
  if (device.logged) {
    out["name"] = nb::none();
    out["peak_allocated_bytes"] = device.logged->diagnosis.allocated;
    out["peak_reserved_bytes"] = device.logged->diagnosis.reserved;
  }
  return out;
}

nb::dict to_python(const Report& report) {
  const auto all = [&](const std::string& key) {
    const auto found = report.properties.find(key);
    return found == report.properties.end() ? std::vector<std::string>{} : found->second;
  };
  const auto last = [&](const std::string& key) {
    return all(key).empty() ? nb::none() : text(all(key).back());
  };
  nb::dict job;
  job["python"] = last("python");
  job["cuda_version"] = last("cuda_version");
  job["architectures"] = last("torch_architectures");
  job["allocator_settings"] = last("allocator_settings");
  job["process_group"] = last("process_group");
  job["sampled"] = list_of(all("sampled"), text);
  job["other_workers"] = all("other_workers").empty() ? 0 : number(all("other_workers").back());
  job["attention"] = list_of(all("attention"), text);
  job["several_streams"] = !all("several_streams").empty();
  job["capability"] = all("capability").empty() ? std::nullopt : number(all("capability").back());
  job["several_cards"] = report.several_cards;
  job["sizes_by_memory"] = report.sizes_by_memory;
  job["devices_hidden_by"] = last("hidden_by");
  job["processes"] = or_none(report.processes, processes_entry);

  nb::dict out;
  out["schema"] = 1;
  out["verdict"] = name_of(kVerdictNames, report.verdict);
  out["engine"] = name_of(kEngineNames, report.engine);
  out["tight"] = report.tight;
  out["torch_version"] = last("torch_version");
  out["steps"] = report.steps;
  out["coverage"] = to_python(report.coverage);
  out["problem"] = or_none(report.problem, problem_entry);
  out["rank"] = report.rank;
  out["world_size"] = report.world_size;
  out["ranks_seen"] = report.ranks_seen;
  out["devices"] = list_of(report.devices, nb::overload_cast<const DeviceReport&>(to_python));
  out["groups"] = report.groups;
  out["host"] = or_none(report.host, host_entry);
  out["oom"] = or_none(report.oom, oom_entry);
  out["growth"] = or_none(report.growth, growth_entry);
  out["serving"] = or_none(report.serving, serving_entry);
  out["assumptions"] = list_of(report.assumptions, assumption_entry);
  out["cards"] = list_of(report.cards, card_entry);
  out["cards_not_tried"] = report.cards_not_tried;
  out["other_kernels"] = or_none(report.other_kernels, other_kernels_entry);
  out["job"] = job;
  out["card"] = optional_text(report.card);
  out["shares_host_memory"] = report.shares_host_memory;
  out["advice"] = to_python(report.advice);
  add_accounts(out, report);
  if (report.messages > 0) {
    out["steps"] = nb::none();
    out["coverage"]["steps_run"] = nb::none();
    out["ooms"] = list_of(report.logged_ooms, oom_entry);
    out["messages"] = report.messages;
  }
  return out;
}

}  // namespace memfit::bindings
