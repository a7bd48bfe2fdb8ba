"""Holds a prediction that skips steps against one that runs them all."""

import pytest

PRINT_PEAK = '\nprint(torch.cuda.memory_stats()["requested_bytes.all.peak"])'


def share_of_steps_run(project, job):
    """Expects a complete fit with the peak of `--steps all`, and returns the share that ran."""
    whole = project.predict(job + PRINT_PEAK, "--steps", "all").expect("fits")
    default = project.predict(job + PRINT_PEAK).expect("fits")
    assert default.report["coverage"]["complete"]
    assert default.printed == pytest.approx(whole.printed, rel=0.001)
    return default.report["coverage"]["steps_run"] / whole.report["steps"]
