"""The buffers that cuDNN and cuSOLVER size, against those of an H200."""

import itertools
import json
import statistics

import pytest

from support import ROOT
from support.measuring import machine_with, python

DATA = ROOT / "tests" / "data" / "h200"
H200 = json.loads((DATA / "operators.json").read_text())["readings"]


def on_the_virtual_gpu(project, tmp_path, name):
    job = f"""
        import json, os, sys, types
        sys.path.insert(0, {str(ROOT / "benchmarks" / "hardware")!r})
        sys.modules["pynvml"] = types.ModuleType("pynvml")  # These probes do not use it.
        from probes.operators import PROBES
        print(json.dumps(PROBES[{name!r}]()), flush=True)
        os._exit(0)  # An exit right after a backward pass can abort in another thread.
        """
    return python(project, job, env=machine_with("h200", tmp_path)).printed


def allocations(requests):
    return [size for size in requests if size > 0]


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_a_recurrent_networks_reserve_and_most_workspaces_are_met(project, tmp_path, kind):
    virtual, errors = on_the_virtual_gpu(project, tmp_path, f"recurrent:{kind}"), []
    for case, real in H200[f"recurrent:{kind}"].items():
        *_, real_workspace, real_reserve = allocations(real["inference"])
        *_, workspace, reserve = allocations(virtual[case]["inference"])
        assert reserve == pytest.approx(real_reserve, rel=0.06), case
        errors.append(workspace / real_workspace - 1)
    assert statistics.median(map(abs, errors)) < 0.2


@pytest.mark.parametrize("name", ["qr", "svd", "eigh", "lstsq"])
def test_large_decompositions_peak_as_on_an_h200(project, tmp_path, name):
    virtual = on_the_virtual_gpu(project, tmp_path, f"solver:{name}")
    large = [case for case in virtual if case.startswith(("(1024", "(2048", "(4096", "(512"))]
    assert len(large) >= 4
    for case in large:
        peak = max(itertools.accumulate(virtual[case]))
        real = max(itertools.accumulate(H200[f"solver:{name}"][case]))
        assert peak == pytest.approx(real, rel=0.1), case


@pytest.mark.parametrize("name", ["convolution", "lstm", "gru", "solver"])
def test_selfchecks_jobs_are_predicted_from_the_card_file_that_it_wrote(project, name):
    """To selfcheck's own tolerance for models."""
    rows = json.loads((DATA / "selfcheck.json").read_text())["jobs"]
    (real,) = (row for row in rows if row["job"] == name)
    script = ROOT / "python" / "memfit" / "_api" / "selfcheck" / "jobs.py"
    job = f"import runpy\nrunpy.run_path({str(script)!r})[{name!r}]()"
    device = project.predict(job, gpu=DATA / "card.json").expect("fits").device
    for peak in ("allocated", "reserved"):
        measured = real[f"measured_{peak}_bytes"]
        assert device[f"peak_{peak}_bytes"] == pytest.approx(measured, rel=0.1)
