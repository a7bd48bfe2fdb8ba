"""The default against `--steps all`, on generated scripts. MEMFIT_TEST_SEEDS=0:200 tries more."""

import os

import pytest

from injob.loops import scripts

SEEDS = range(*map(int, os.environ.get("MEMFIT_TEST_SEEDS", "0:3").split(":")))
LOSES_A_SOURCE = 408  # An inner loop rules out the last variable that an operand could copy.
MEETS_THE_LARGEST_LATE = 429  # An evaluation falls on the largest batch only in a later epoch.


@pytest.mark.parametrize("seed", sorted({*SEEDS, LOSES_A_SOURCE, MEETS_THE_LARGEST_LATE}))
def test_skipping_changes_neither_the_verdict_nor_the_peak(project, seed):
    source, card = scripts.script(seed), project.card(12)
    whole = project.predict(source, "--steps", "all", gpu=card)
    assert whole.report["verdict"] in ("fits", "oom"), whole.stderr
    default = project.predict(source, gpu=card).expect(whole.report["verdict"])
    assert not default.report["coverage"]["skipping_failed"], default.stderr
    if whole.report["verdict"] == "fits":
        assert default.report["coverage"]["complete"], default.stderr
        assert default.report["steps"] == whole.report["steps"]
        # What skipped iterations keep outside lists is projected, and not allocated.
        projected = default.report["coverage"]["projected_growth_bytes"]
        assert projected == 0 or "by_step[" in source
        assert 0.999 * whole.printed - projected <= default.printed <= 1.001 * whole.printed
        # A block is padded by up to 1 MiB, depending on where in the cache it comes from.
        padding = 0.02 if default.report["coverage"]["reserve_is_lower_bound"] else 0.001
        peak = whole.device["peak_allocated_bytes"]
        allocated = default.device["peak_allocated_bytes"]
        assert allocated == pytest.approx(peak, abs=padding * peak + projected)
    elif not (".detach()" in source and default.report["coverage"]["reserve_is_lower_bound"]):
        # A leak fills the card slowly, so the cache's layout decides which request is the last.
        assert default.report["oom"]["line"] == whole.report["oom"]["line"]
