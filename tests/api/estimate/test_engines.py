"""The virtual GPU as an engine, and as the tracer's oracle. These need a CUDA build of PyTorch."""

import json
import pickle
import subprocess
import sys
import threading
from importlib import metadata

import pytest
import torch
import transformers
from torch import nn

import memfit
from memfit._api.estimate import arguments
from memfit._injob import releases
from support import MIB, environment
from support.tracer_benchmark import results


def test_the_tracer_gives_the_virtual_gpus_peaks():
    found, output = results("--scale=2")
    assert found == ["ok"] * 24, output


def test_the_tracer_follows_other_layers_too():
    models = ["lstm", "frozen-lstm", "gru-cell", "attention", "rms-norm"]
    # Transformers' experts read a property of the card that torch lacks up to 2.9.
    models += [] if releases.of(metadata.version("torch")) <= (2, 9) else ["mixtral"]
    found, output = results(
        "--scale=2", "--optimizers=sgd", "--precisions=fp32", "--models", *models
    )
    assert found == ["ok"] * len(models), output


def test_a_notebooks_classes_work_in_both_engines(tmp_path):
    notebook = """
import json, memfit, torch
from torch import nn

WIDTH = 1024

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        return x + self.down(self.up(x).relu())

model, targets = nn.Sequential(Block(), Block()), torch.zeros(2048, WIDTH)
optimizer = torch.optim.AdamW(model.parameters())
for engine in ("auto", "tracer"):
    found = memfit.estimate_memory(
        model, torch.ones(2048, WIDTH), optimizer=optimizer, autocast=torch.bfloat16, engine=engine,
        loss_fn=lambda output: nn.functional.mse_loss(output, targets), device="l4",
    )
    state = [found.params_mb, found.gradients_mb, found.optimizer_mb]
    print(json.dumps([found.engine, found.basis, state, found.peak_allocated_bytes]))
"""
    done = subprocess.run(
        [sys.executable, "-c", notebook],
        cwd=tmp_path,
        env=environment(CUDA_VISIBLE_DEVICES="3"),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    virtual, traced = map(json.loads, done.stdout.splitlines())
    weights = 2 * (8 * 1024 + 5) * 1024 * 4 / MIB
    assert virtual[:3] == ["virtual-gpu", "predicted", [weights, weights, 2 * weights]]
    assert traced[:3] == ["tracer", "modelled", virtual[2]]
    assert traced[3] == pytest.approx(virtual[3], rel=0.03)


def test_the_child_gets_no_weights():
    model = nn.Sequential(nn.Linear(256, 256), nn.BatchNorm1d(256))
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(4, 256)).sum().backward()
    optimizer.step()
    workload = arguments.workload(model, torch.ones(2, 256), optimizer, None, None)
    sent = arguments.job(workload, "auto").for_child
    assert len(pickle.loads(sent)().shapes) > 16
    for tensor in (model[0].bias, model[1].running_mean, optimizer.state[model[1].bias]["exp_avg"]):
        assert tensor.detach().numpy().tobytes() not in sent
    assert len(sent) < model[0].weight.nbytes / 16


def test_a_model_that_cannot_be_sent_is_traced_and_says_so():
    model, x = nn.Linear(8, 8), torch.ones(2, 8)
    model.lock = threading.Lock()
    estimate = memfit.estimate_memory(model, x, device="t4")
    assert (estimate.engine, estimate.assumptions[0]["kind"]) == ("tracer", "not_sent")
    assert "_thread.lock" in str(estimate)
    with pytest.raises(ValueError, match="cannot be sent to another process"):
        memfit.estimate_memory(model, x, device="t4", engine="virtual-gpu")


@pytest.mark.parametrize("engine", ["virtual-gpu", "tracer"])
def test_gpt_neo_125m_loads_as_the_forum_saw_it(engine):
    """PyTorch said 529.86 MiB. The post does not name its card, so the total cannot be checked."""
    config = transformers.GPTNeoConfig(
        hidden_size=768, num_layers=12, num_heads=12, attention_types=[[["global", "local"], 6]]
    )
    with torch.device("meta"):
        model = transformers.GPTNeoForCausalLM(config)
    estimate = memfit.estimate_memory(model, None, device="a100-80gb", engine=engine)
    assert estimate.peak_allocated_bytes / MIB == pytest.approx(529.86, abs=0.01)
    assert estimate.params_mb * MIB == 125_198_592 * 4
    assert 48 * MIB <= estimate.at_peak["other"] < 50 * MIB  # The attention masks.
    assert estimate.peak_reserved_bytes == 550 * MIB


def test_fits_allows_for_what_the_model_already_holds_on_the_card(project):
    """The virtual GPU stands in for the user's real one."""
    job = """
        import json, memfit, torch

        model = torch.nn.Linear(16384, 16384, bias=False, device="cuda")  # 1 GiB
        optimizer = torch.optim.SGD(model.parameters())
        x = torch.ones(1, 16384, device="cuda")
        before = torch.cuda.memory_stats()["allocation.all.allocated"]
        estimate = memfit.estimate_memory(model, x, optimizer)
        answers = [estimate.fits(0), torch.cuda.memory_stats()["allocation.all.allocated"] - before]
        other = torch.empty(1 << 29, dtype=torch.uint8, device="cuda")
        answers.append(estimate.fits(device=0))
        del other  # It stays in the cache.
        print(json.dumps([*answers, estimate.fits("cuda"), model.weight.grad is None]))
    """
    result = project.predict(job, "--steps", "all", gpu=project.card(2.4))
    assert result.printed == [True, 0, False, True, True], result.stderr
