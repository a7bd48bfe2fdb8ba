"""Peaks on top of memory that a job keeps from step to step, in lists and outside them."""

import textwrap

import pytest

from support.skipping import PRINT_PEAK, share_of_steps_run

# A step makes as many requests as a small model's. With fewer, memfit would run the growth whole.
HEADER = """\
import collections, operator, random, torch
model = torch.nn.Linear(32, 1024).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scalars = [torch.empty(1, device="cuda")] * 400
def train(rows=64):
    torch._foreach_neg(scalars)
    model(torch.empty(rows, 32, device="cuda")).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
def mib(count=1):
    return torch.empty(count << 18, device="cuda")
def add(to, entry):
    to.append(entry)
def drop_oldest(among):
    among.pop(0)
random.seed(5)
kept, by_step, window = [], {}, 300
"""
KEEP = "kept.append(mib())\n"
EVALUATE = "if step % 70 == 69:\n    mib(400)\n"


def steps(body, count=900, train="train()"):
    return f"for step in range({count}):\n" + textwrap.indent(f"{train}\n{body}", "    ")


def epochs(body, each_epoch="pass"):
    inner = steps("step += 90 * epoch\n" + body, 90)
    return "for epoch in range(12):\n" + textwrap.indent(f"{inner}\n{each_epoch}", "    ")


def trimmed(how):
    return steps(KEEP + how + "\n" + EVALUATE)


VARIED = "train(random.randint(10, 30000))"
SAMPLED = "if len(kept) >= 3000: kept = random.sample(kept, 500)"
LISTS = {
    "leak": steps(KEEP + EVALUATE),
    "buffer_that_fills": trimmed("if len(kept) > window: kept.pop(0)"),
    "last_slice": trimmed("kept = kept[-window:]"),
    "through_helpers": steps(
        "add(kept, mib())\nif len(kept) > window: drop_oldest(kept)\n" + EVALUATE
    ),
}
MORE_LISTS = {
    "deque": "kept = collections.deque(maxlen=300)\n" + steps(KEEP + EVALUATE),
    "cleared_now_and_then": trimmed("if step % 211 == 210: kept.clear()"),
    "evaluated_only_early": steps(KEEP + "if step < 500 and step % 70 == 69: mib(800)"),
    "stacked": steps(KEEP + "if step % 70 == 69: torch.stack(kept)"),
    "varying_batches": steps(KEEP, train=VARIED),
    "in_epochs": epochs(KEEP + EVALUATE),
    "cleared_across_epochs": epochs(KEEP + EVALUATE + "if step % 211 == 210: kept.clear()"),
    "first_deleted": trimmed("if len(kept) > window: del kept[0]"),
    "all_deleted": trimmed("if step % 211 == 210: del kept[:]"),
    "half_deleted": trimmed("if len(kept) > window: del kept[: window // 2]"),
    "all_but_the_last_deleted": trimmed("del kept[:-window]"),
    "slice_in_place": trimmed("if step % 211 == 210: kept[:] = kept[-5:]"),
    "slice_emptied": trimmed("if step % 211 == 210: kept[:] = []"),
    "made_again": trimmed("if step % 211 == 210: kept = list()"),
    "sliced_each_epoch": epochs(KEEP + EVALUATE, "kept = kept[-200:]"),
    "entry_from_a_function_with_lists": "def entry():\n    (own := [1, 2]).append(3)\n"
    "    own.append(4)\n    return mib()\n" + steps("kept.append(entry())\n" + EVALUATE),
}
# No probe sees these.
TRIMMED_BY_A_LIBRARY = trimmed("if len(kept) > window: operator.delitem(kept, 0)")
UNSEEN_CHANGES = {
    "comprehension": trimmed("kept = [entry for entry in kept[-window:]]"),
    "slice_that_moves": trimmed("kept = kept[-100 - step // 4:]"),
    "slice_by_length": trimmed("if len(kept) > window: kept = kept[len(kept) // 2:]"),
    "popped_in_a_call": trimmed("if len(kept) > window: id(kept.pop(0))"),
    "each_epoch": epochs(KEEP + EVALUATE, "kept = list(reversed(kept))[:200]"),
}
PROJECTED = {
    "varying_batches": steps("by_step[step] = mib()", 5000, VARIED),
    "nested_loops": "for epoch in range(3):\n"
    + textwrap.indent(steps("by_step[epoch, step] = mib()", 8000), "    "),
}


@pytest.mark.parametrize("name", LISTS)
def test_the_peak_on_top_of_a_list_is_found(project, name):
    assert share_of_steps_run(project, HEADER + LISTS[name]) < 0.5


@pytest.mark.parametrize("name", MORE_LISTS)
def test_every_way_to_fill_and_empty_a_list_gives_the_peak(project, name):
    assert share_of_steps_run(project, HEADER + MORE_LISTS[name]) < 1


def test_a_list_that_a_library_trims_gives_the_peak(project):
    assert share_of_steps_run(project, HEADER + TRIMMED_BY_A_LIBRARY) <= 1


@pytest.mark.parametrize("name", UNSEEN_CHANGES)
def test_every_list_that_changes_unseen_gives_the_peak(project, name):
    assert share_of_steps_run(project, HEADER + UNSEEN_CHANGES[name]) <= 1


@pytest.mark.parametrize("how", ["kept = kept[-3000:]", SAMPLED])
def test_every_long_list_with_a_bound_is_no_leak(project, how):
    result = project.predict(HEADER + steps(KEEP + how, 50_000) + PRINT_PEAK).expect("fits")
    assert result.report["coverage"]["complete"]
    assert result.printed == pytest.approx(3000 << 20, rel=0.01)


def test_every_step_that_rebuilds_a_list_leaves_a_long_job_in_doubt(project):
    body = steps(KEEP + "kept = list(kept[-20 - step // 500 :])", 100_000)
    report = project.predict(HEADER + body, "--timeout", "40").expect("fits").report
    assert report["coverage"]["reasons"] == ["doubt"]


@pytest.mark.parametrize("name", PROJECTED)
def test_every_skipped_step_of_a_leak_is_projected(project, name):
    source = HEADER + PROJECTED[name] + "\nprint(len(by_step))"
    result = project.predict(source, "--timeout", "60")
    skipped = result.report["steps"] - result.printed
    assert skipped > 1000
    projected = result.report["coverage"]["projected_growth_bytes"]
    assert projected == pytest.approx(skipped << 20, rel=0.01)


@pytest.mark.parametrize("clear", ["pass", "if step % 811 == 810: kept.clear()"])
def test_every_failure_on_top_of_kept_memory_is_found(project, clear):
    body = "kept.append(mib(8))\n" + clear + "\nif step % 70 == 69: mib(8000)"
    project.predict(HEADER + steps(body, 6000), gpu=project.card(14.4)).expect("oom")
