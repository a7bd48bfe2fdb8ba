"""Sizes that vary pile up a cache, which is no part of the job's need."""

import pytest

from support import GIB, MIB, ROOT

JOBS = ROOT / "benchmarks" / "verdicts" / "jobs"
RISING = JOBS / "rows_follow_the_step.py"
LANGUAGE_MODEL = """
    import random, torch
    from torch import nn
    random.seed(0)
    layers = [nn.Embedding(50000, 1024), nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)]
    model = nn.Sequential(*layers, nn.Linear(1024, 50000)).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for length in [random.randint(100, 2048) for _ in range(300)]:
        tokens = torch.zeros(8, length, dtype=torch.long).cuda()
        logits = model(tokens)
        nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()
"""


def test_the_need_the_cards_and_the_advice_leave_out_the_spare_cache(project):
    result = project.predict(LANGUAGE_MODEL, gpu="rtx-3060").expect("oom")
    need, device = result.report["oom"]["needed_bytes"], result.device
    assert need == device["peak_total_bytes"] - device["spare_cache_bytes"]
    assert device["peak_reserved_bytes"] > 3 * need
    assert device["peak_allocated_bytes"] < need < 1.5 * device["peak_allocated_bytes"]
    assert all(entry["peak_total_bytes"] < need + GIB for entry in result.report["advice"])
    assert f"GiB to {need / GIB:.2f} GiB" in result.text
    assert result.report["cards"][0]["capacity_bytes"] < 24 * GIB
    assert project.confirm_cards(result)
    card = project.card(need / GIB, overhead=[device["overhead_bytes"]] * 2)
    project.predict(LANGUAGE_MODEL, "--steps", "all", gpu=card).expect("fits")


def test_a_cache_larger_than_any_card_does_not_rule_them_out(project):
    result = project.predict(RISING, "--steps", "all", gpu=None).expect("fits")
    assert result.device["peak_reserved_bytes"] > 1000 * GIB
    assert result.report["cards"][0]["id"] == "rtx-4090"
    again = project.predict(RISING, "--steps", "all", "--strict", gpu="rtx-5090").expect("fits")
    assert again.device["peak_total_bytes"] > 30 * GIB
    assert (again.code, again.report["tight"]) == (0, False)
    assert again.device["headroom_bytes"] == pytest.approx(10 * GIB, abs=GIB)


def test_skipped_sizes_put_the_failing_step_in_doubt(project):
    result = project.predict(RISING, gpu="t4").expect("oom")
    assert "In doubt the step and line" in result.text
    assert "it needs 19.00 GiB to " in result.text


def test_a_fit_that_skipped_sizes_would_spoil_is_not_believed(project):
    """The batches that run get through. Among the others, one pins a large segment."""
    card = project.card(3495 / 1024, overhead=[100 * MIB] * 2)
    result = project.predict(JOBS / "previous_output_still_held.py", gpu=card).expect("oom")
    assert result.report["coverage"]["skipping_failed"]
    assert result.report["oom"]["cause"] == "fragmentation"
    assert 3495 * MIB < result.report["oom"]["needed_bytes"] < 4 * GIB
