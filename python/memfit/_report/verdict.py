"""The verdict and its causes, in words for the terminal and the page."""

from rich.text import Text

from memfit._report import advice, coverage, host, owners, problems, ranks, serving
from memfit._report.schema import Advice, Failure, Keeper, Largest, Oom, Report, known
from memfit._report.text import PHASES, counted, device_name, is_real, place, printable, size

_SURVIVED_SHOWN = 3
_KEEPERS_SHOWN = 2
_NOTABLE_CACHE = 0.1  # Of the need.
_NOTABLE_GROWTH = 64 << 20

Row = tuple[str, str]


def largest_line(found: Largest) -> Text:
    name, value, runs = found["name"], found["value"], found["runs"]
    if value is not None:
        beyond = (
            f"{value + 1} does not fit" if value < found["range"][1] else "the range ends there"
        )
        how = f"{beyond}; {counted(len(runs), 'run')}"
        if found["value_not_tight"] != value:
            roomy = found["value_not_tight"]
            rest = "so is every smaller value" if roomy is None else f"{name}={roomy} is not"
            how += f"; it is tight, and {rest}"
        if not found["complete"]:
            words = f" {name}={value} ({how}). The whole job may need a smaller value."
            return Text.assemble(("LARGEST SO FAR", "bold yellow"), words)
        return Text.assemble(("LARGEST", "bold green"), f" {name}={value} ({how})")
    if runs[-1]["verdict"] != "unknown":
        return Text.assemble(("NO VALUE FITS", "bold red"), f", not even {name}={runs[0]['value']}")
    fitted = [run["value"] for run in runs if run["verdict"] == "fits"]
    so_far = f" ({name}={fitted[-1]} did not run out)" if fitted else ""
    return Text(f"The search ended at {name}={runs[-1]['value']}{so_far}.")


def headline(report: Report) -> Text:
    verdict, card = report["verdict"], printable(report["card"] or "")
    if verdict == "unknown":
        return Text.assemble(("UNKNOWN", "bold yellow"), ": ", problems.explain(report))
    if is_real(report):
        return _real_headline(report)
    doubts = ["TIGHT"] * report["tight"] + ["INCOMPLETE"] * (not report["coverage"]["complete"])
    if serving.has_own_verdict(report):
        return serving.headline(report, doubts)
    if verdict == "oom" and _is_host_alone(report):
        return Text.assemble(("DOES NOT FIT", "bold red"), " in the host's RAM")
    if verdict == "oom":
        return Text.assemble(("DOES NOT FIT", "bold red"), f" on {card or 'any known card'}")
    if verdict == "grows":
        step = known(report["growth"])["oom_at_step"]
        where = card or "even the largest card"
        return Text.assemble(("GROWS", "bold red"), f": {where} runs out near step {step:,}")
    word = "FITS, BUT " + " AND ".join(doubts) if doubts else "FITS"
    return Text.assemble((word, "bold yellow" if doubts else "bold green"), _fit(report, card))


def last_line(report: Report) -> Text:
    """The verdict again, for a reader who sees only the end."""
    if report["largest"]:
        return largest_line(report["largest"])
    line = headline(report).split()[0]
    oom = report["oom"]
    if oom and oom["needed_bytes"] is not None and oom["cause"] in ("capacity", "host"):
        need = size(oom["needed_bytes"])
        if oom["needed_is_lower_bound"]:
            need = f"at least {need}"
        elif not _is_host_alone(report):
            need = _range_of_need(report, oom["needed_bytes"]) or need
        line.append(f": it needs {need}")
    return line


def _cache(report: Report) -> int:
    """The cache that counts in the need."""
    fullest = ranks.fullest_with_peak(report)
    cache = fullest["peak_reserved_bytes"] - fullest["peak_allocated_bytes"]
    return max(cache - (fullest["spare_cache_bytes"] or 0), 0)


def _range_of_need(report: Report, needed: int) -> str | None:
    """From the need without its cache to that with it, where no one figure would be true: skipped
    steps would have left another cache, or most of the need is cache that was not replayed."""
    cache = _cache(report)
    if ranks.fullest_with_peak(report)["spare_cache_bytes"]:
        is_open = coverage.reserve_is_lower_bound(report) and cache > 0
    else:
        is_open = 2 * cache > needed
    return f"{size(needed - cache)} to {size(needed)}" if is_open else None


def _is_host_alone(report: Report) -> bool:
    """Whether the cards hold the job, and `--host-ram` does not."""
    oom = known(report["oom"])
    return host.exceeds_limit(report) and oom["cause"] == "host" and not oom["reserved_bytes"]


def _fit(report: Report, card: str) -> str:
    fullest, complete = ranks.fullest_with_peak(report), report["coverage"]["complete"]
    many = ranks.has_many_cards(report) or report["world_size"] > 1
    card = card or printable(known(fullest["name"]))
    more = "" if complete else ". The whole job may need more."
    if fullest["peak_total_bytes"] is None:
        capacity, reserved = fullest["capacity_bytes"], fullest["peak_reserved_bytes"]
        spare = f", with at most {size(capacity - reserved)} to spare" if capacity else ""
        return f" on {card}{spare}: it reserves {size(reserved)}{more}"
    if fullest["headroom_bytes"] is None:
        total, each = fullest["peak_total_bytes"], " of each card" if many else ""
        if report["job"]["sizes_by_memory"]:
            return f" on {card} with no limit, where it takes {size(total)}{each}{more}"
        kinds = counted(len(report["cards"]), "kind") + " of card"
        where = kinds if report["cards"] else "the largest card at best"
        needed = known(ranks.needed(fullest))
        span = _range_of_need(report, needed)
        if complete:
            return f" on {where}: it needs {span or 'about ' + size(needed)}{each}"
        least = needed - _cache(report) if span else needed
        return f" on {where}: it needs at least {size(least)}{each}{more}"
    spare = f" on {card}, with {size(fullest['headroom_bytes'])} to spare"
    spare += f" on {ranks.name(report, fullest)}" if many else ""
    if report["tight"] and complete and not (report["host"] and report["host"]["tight"]):
        return spare + ". A larger context, within the range seen on this card, would use that up."
    return spare + more


def _real_headline(report: Report) -> Text:
    fullest = ranks.fullest(report)
    where = f" on {printable(known(fullest['name'])) or device_name(fullest)}"
    where += f" (rank {report['rank']})" if report["world_size"] > 1 else ""
    if report["verdict"] == "oom":
        return Text.assemble(("OUT OF MEMORY", "bold red"), where)
    if report["verdict"] == "grows":
        step = known(report["growth"])["oom_at_step"]
        return Text.assemble(("GROWS", "bold red"), f": memory{where} runs out near step {step:,}")
    least = "at least " if fullest["basis"] == "lower-bound" else ""
    peak = size(fullest["peak_allocated_bytes"])
    return Text.assemble(("PEAK", "bold green"), f" {least}{peak} allocated{where}")


def cause_rows(report: Report) -> list[Row]:
    rows = list(serving.cause_rows(report))
    if serving.refusal(report):
        return rows
    if (oom := report["oom"]) and not _is_host_alone(report):
        pool = advice.find(report, "private_pool")
        rows += _failure(
            oom, ranks.culprit(report, oom["rank"], oom["device"]), pool, _own_limit(report)
        )
        if report["coverage"]["skipping_suspected"]:
            rows.append(("In doubt", "skipping batches may have caused that: --steps all tells"))
        elif report["coverage"]["reserve_is_lower_bound"]:
            why = "skipped steps would have left another cache"
            rows.append(("In doubt", f"the step and line, since {why}: --steps all tells"))
        rows += [] if serving.has_own_verdict(report) else _need(report, oom)
    if growth := report["growth"]:
        text = f"what the loop keeps adds up, most from {place(growth)}"
        if growth["bytes_per_step"] is not None:
            rate = size(growth["bytes_per_step"])
            text = f"{rate} a step stays allocated, most from {place(growth)}"
        if report["verdict"] in ("fits", "unknown") and growth["oom_at_step"] is not None:
            text += f"; the device would be full near step {growth['oom_at_step']:,}"
        rows.append(("Growth", f"{ranks.culprit(report, growth['rank'])}{text} (modelled)"))
        if (keeper := growth["keeper"]) and not _is_named(keeper, report["oom"]):
            line = f", added at {place(keeper)}" if keeper["file"] else ""
            rows.append(("Kept by", owners.keeper_name(keeper) + line))
    if stray := advice.find(report, "set_device"):
        taken = f"ranks take {size(stray['saving_bytes'])} of another rank's card"
        rows.append(("Stray context", f"{taken}, which they first touch at {place(stray)}"))
    for device in ranks.shown_in_full(report):
        if device["overhead_growth_bytes"] > _NOTABLE_GROWTH and device["kind"] != "cpu":
            rise = size(device["overhead_growth_bytes"])
            rows.append(("Growth", f"{rise} outside PyTorch's allocator, after the first steps"))
    return rows + list(host.rows(report)) + coverage.rows(report)


def _keepers_shown(oom: Oom) -> list[Keeper]:
    return list(owners.telling(oom["keepers"], oom["allocated_bytes"]))[:_KEEPERS_SHOWN]


def _is_named(keeper: Keeper, oom: Oom | None) -> bool:
    return oom is not None and keeper["name"] in (shown["name"] for shown in _keepers_shown(oom))


def _moment(event: Failure) -> str:
    return f"step {event['step']}, {PHASES[known(event['phase'])]}, {place(event)}"


def _own_limit(report: Report) -> str:
    if any(entry["kind"] == "largest_buffer" for entry in report["assumptions"]):
        return "one tensor is larger than any buffer that Metal makes on this Mac"
    return "the job limits itself to a fraction of the card"


def _failure(oom: Oom, culprit: str, pool: Advice | None, limit: str) -> list[Row]:
    inner = oom["in_library"]
    rows = [("Where", culprit + _moment(oom) + (f", in {place(inner)}" if inner else ""))]
    if oom["requested_bytes"] is not None:
        held = f"{size(oom['allocated_bytes'])} allocated, {size(oom['reserved_bytes'])} reserved"
        rows.append(("Request", f"{size(oom['requested_bytes'])}, with {held}"))
    if oom["own_limit"]:
        cause = f"capacity: {limit}"
    elif oom["cause"] == "host":
        cause = "host: the card shares one pool with the host, and together they exceed it"
    elif pool and pool["fixes"]:
        cause = f"private pool: {advice.describe_pool(pool)}"
    elif oom["cause"] == "outside_allocator":
        cause = "outside the allocator: a library's own request failed beside PyTorch's cache"
    elif oom["requested_bytes"] is None:
        cause = "capacity: the peak exceeds the card"
    elif oom["cause"] == "fragmentation":
        cause = "fragmentation: live memory and the request would have fitted"
    elif oom["later_live_bytes"] is not None:
        cause = f"capacity: live memory alone goes on to need {size(oom['later_live_bytes'])}"
    else:
        cause = "capacity: live memory and the request exceed the card"
    rows.append(("Cause", cause))
    for number, keeper in enumerate(_keepers_shown(oom)):
        rows.append(
            ("" if number else "Kept by", f"{owners.keeper_text(keeper)}: {size(keeper['bytes'])}")
        )
    if oom["caught"]:
        rows.append(("Caught", "the job caught this error and carried on"))
    for other in oom["survived"][:_SURVIVED_SHOWN]:
        times = f", {other['count']:,} times" if other["count"] > 1 else ""
        request = f"a failed request for {size(other['requested_bytes'])}"
        rows.append(("Survived", f"{request} in {_moment(other)}{times}"))
    if (hidden := len(oom["survived"]) - _SURVIVED_SHOWN) > 0:
        rows.append(("Survived", f"errors at {counted(hidden, 'more line')}, which --json lists"))
    return rows


def _need(report: Report, oom: Oom) -> list[Row]:
    needed = oom["needed_bytes"]
    if needed is None:
        whole = [d for d in report["devices"] if d["basis"] in ("predicted", "modelled")]
        if whole and not oom["needed_is_lower_bound"]:
            reserve = max(known(device["peak_reserved_bytes"]) for device in whole)
            return [("Needs", f"{size(reserve)} and an unknown overhead (modelled)")]
        return [("Needs", "unknown: that takes a finished prediction without a limit")]
    if oom["needed_is_lower_bound"]:
        return [("Needs", f"at least {size(needed)}: the whole job was not seen")]
    if report["job"]["sizes_by_memory"]:
        return [("Needs", f"{size(needed)} as it sizes itself here, and another amount elsewhere")]
    fullest = ranks.fullest_with_peak(report)
    is_modelled = (
        oom["requested_bytes"] is None or fullest["projected_bytes"] or fullest["spare_cache_bytes"]
    )
    text = f"{size(needed)} ({'modelled' if is_modelled else 'predicted by a run without a limit'})"
    if span := _range_of_need(report, needed):
        text = f"{span} (modelled), by how much of its cache PyTorch can free"
    elif (cache := _cache(report)) > _NOTABLE_CACHE * needed:
        text += f", or {size(needed - cache)} without its cache"
    rows = [("Needs", text)]
    other = report["other_kernels"]
    if other and other["complete"] and abs(known(other["needed_bytes"]) - needed) > needed / 10:
        rows.append(("", f"{size(other['needed_bytes'])} with the kernels of {other['card']}"))
    if smallest := oom["smallest_card"]:
        smaller = ". A smaller one may do: try it with --gpu" if span else ""
        return [*rows, ("Smallest card", f"{smallest} (modelled){smaller}")]
    unsure = "not known: other cards have other kernels. Try one with --gpu"
    return [
        *rows,
        ("Smallest card", unsure if report["cards_not_tried"] else "none is sure to hold that"),
    ]
