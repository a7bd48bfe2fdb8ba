"""Trainer on two ranks under `accelerate launch`, alone and with DeepSpeed."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.ecosystem

LAUNCH = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
JOB = Path(__file__).parent / "jobs" / "many_ranks.py"


def train(project, *args):
    command = [*LAUNCH, "--main_process_port", 0, "--rdzv_backend", "c10d", JOB, *args]
    result = project.run("--gpus", 2, "--", *command, env={"HF_HUB_OFFLINE": 1})
    result.expect("fits")
    assert result.report["coverage"]["complete"]
    assert result.report["coverage"]["steps_run"] < 50
    assert [device["rank"] for device in result.report["devices"]] == [0, 1]
    assert "device_read" not in result.assumed
    assert not (project.folder / "out").exists()
    return result


def test_trainer_saves_from_every_rank(project):
    result = train(project)
    assert {"model.safetensors", "rng_state_0.pth", "rng_state_1.pth"} <= set(
        result.printed["saved"]
    )
    for device in result.report["devices"]:
        state = device["category_peaks"]["optimizer"]
        assert state == pytest.approx(8 * result.printed["weights"], rel=0.01)


@pytest.mark.parametrize("stage", [2, 3])
def test_zero_gives_each_rank_half_of_the_optimizers_state(project, stage):
    result = train(project, stage)
    assert "global_step500" in result.printed["saved"]
    for device in result.report["devices"]:
        state = device["category_peaks"]["optimizer"]
        assert state == pytest.approx(4 * result.printed["weights"], rel=0.01)
