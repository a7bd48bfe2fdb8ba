"""What a prediction says about a job that fits."""

import json

import pytest

from support import GIB, MIB, ROOT, memfit

WEIGHTS = 4096 * 4096 * 4
TRAINING = """
    import json, sys, torch
    layers = [torch.nn.Linear(4096, 4096, bias=False) for _ in range(4)]
    model = torch.nn.Sequential(*layers).cuda()  # model
    optimizer = torch.optim.AdamW(model.parameters())
    try:
        for step in range(1000):
            batch = torch.randn(int(sys.argv[1]), 4096).cuda()
            loss = model(batch).square().mean()  # forward
            loss.backward()  # backward
            optimizer.step()  # update
            optimizer.zero_grad()
    finally:
        print(json.dumps([torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()]))
    """


def test_a_small_batch_peaks_in_the_optimizer(project):
    result = project.predict(TRAINING, "-o", "run.memfit", args=[8]).expect("fits")
    device = result.device

    assert [device["peak_allocated_bytes"], device["peak_reserved_bytes"]] == result.printed
    assert device["peak_total_bytes"] == device["peak_reserved_bytes"] + device["overhead_bytes"]
    assert device["capacity_bytes"] == 42298834944
    assert device["headroom_bytes"] == device["capacity_bytes"] - device["peak_total_bytes"]
    assert device["basis"] == "predicted"
    at_peak = device["at_peak"]
    assert sum(at_peak.values()) == device["peak_allocated_bytes"]
    assert at_peak["parameters"] == at_peak["gradients"] == 4 * WEIGHTS
    assert at_peak["optimizer"] == 8 * WEIGHTS
    assert at_peak["temporaries"] == 4 * WEIGHTS  # `foreach` holds one more copy.
    assert at_peak["inputs"] == 8 * 4096 * 4
    assert at_peak["workspace"] >= 2 * 8519680
    assert (device["peak"]["phase"], device["peak"]["line"]) == (
        "optimizer",
        result.line_of("# update"),
    )
    lines = {(holder["category"], holder["line"]) for holder in device["holders"]}
    assert {
        ("parameters", result.line_of("# model")),
        ("gradients", result.line_of("# backward")),
    } <= lines

    coverage = result.report["coverage"]
    assert (coverage["stopped_by"], coverage["complete"]) == ("end", True)
    assert coverage["steps_run"] + coverage["steps_skipped"] == result.report["steps"]
    assert coverage["steps_run"] < 12 < result.report["steps"]
    assert not result.report["tight"]
    assert [entry["kind"] for entry in result.report["assumptions"]] == ["no_hidden_stage"]
    assert "Traceback" not in result.stderr
    assert "FITS on a100-40gb" in result.text
    assert result.report["torch_version"] in result.text
    assert (project.folder / "run.memfit").read_bytes().startswith(b"\x89memfit\n\x03")


def test_a_large_batch_peaks_in_the_backward_pass(project):
    result = project.predict(TRAINING, "--steps", "3", args=[65536]).expect("fits")
    at_peak = result.device["at_peak"]
    assert at_peak["inputs"] == GIB
    assert at_peak["activations"] == pytest.approx(4 * GIB, abs=MIB)
    assert result.device["peak"]["phase"] == "backward"
    assert result.device["peak"]["line"] == result.line_of("# backward")
    assert (result.report["steps"], result.report["coverage"]["stopped_by"]) == (3, "limit")


def test_a_librarys_thread_is_traced_to_the_line_that_started_it(project):
    job = """
        import concurrent.futures, torch
        with concurrent.futures.ThreadPoolExecutor() as pool:
            loaded = pool.submit(torch.empty, 1 << 20, device="cuda").result()
        """
    (holder,) = project.predict(job).expect("fits").device["holders"]
    assert (holder["file"], holder["line"]) == (str(project.folder / "job.py"), 3)


def test_the_example_gives_the_same_bytes_every_time(project):
    example = ROOT / "examples" / "train_gpt2.py"
    first, second = (project.predict(example).expect("fits").device for _ in range(2))
    # Which steps run last depends on the clock, and their blocks may have other padding.
    assert first | {"between_steps_bytes": 0} == second | {"between_steps_bytes": 0}
    assert first["at_peak"]["parameters"] == pytest.approx(124_439_808 * 4, rel=0.005)


def test_without_a_card_the_cards_that_fit_are_listed(project):
    job = "import torch; model = torch.nn.Linear(1 << 17, 100_000, bias=False, device='cuda')"
    # An empty mask hides a real card, if this machine has one, until the job lifts it.
    job = f"import os; del os.environ['CUDA_VISIBLE_DEVICES']\n{job}"
    result = project.predict(job, gpu=None, env={"CUDA_VISIBLE_DEVICES": ""}).expect("fits")
    assert result.device["capacity_bytes"] is None
    assert result.device["at_peak"]["parameters"] == 100_000 << 19
    cards = result.report["cards"]
    assert [card["id"] for card in cards][:3] == ["h100-pcie", "a100-80gb", "h100"]
    assert {"gb10", "h200", "b200"} < {card["id"] for card in cards}
    assert {card["basis"] for card in cards} == {"modelled"}
    assert "modelled; confirm with --gpu" in result.text


@pytest.mark.parametrize(("name", "card"), [("NVIDIA L4", "l4"), ("NVIDIA Novel", "NVIDIA Novel")])
def test_without_a_card_the_machines_own_is_used(project, tmp_path, name, card):
    from memfit._core.catalogue import Card
    from memfit._paths import VIRTUAL_GPU

    (tmp_path / "libnvidia-ml.so.1").symlink_to(VIRTUAL_GPU)
    own = Card()
    own.name, own.compute_capability, own.sm_count, own.total_bytes = name, "8.9", 58, 20 * GIB
    machine = {"MEMFIT_VGPU_CARD": own.pack(), "MEMFIT_VGPU_UUIDS": "GPU-aa,GPU-bb"}
    machine |= {"LD_LIBRARY_PATH": tmp_path, "CUDA_VISIBLE_DEVICES": "GPU-bb"}
    job = """
        import torch
        torch.ones(1, device="cuda")
        print(torch.cuda.get_device_properties(0).multi_processor_count)
        """
    result = project.predict(job, gpu=None, env=machine).expect("fits")
    assert (result.report["card"], result.device["name"]) == (card, name)
    assert result.device["capacity_bytes"] == 20 * GIB
    assert result.printed == 58


def test_json_on_standard_output_and_hostile_names_stay_text(project):
    name = "[bold red]a\x1b[2J é.py"
    project.write("import torch; print('hello'); x = torch.ones(9, device='cuda')", name)
    result = memfit("predict", "--gpu", "t4", "--json", "-", name, cwd=project.folder)
    assert json.loads(result.stdout)["devices"][0]["peak"]["file"] == str(project.folder / name)
    assert "hello" in result.stderr
    assert "[bold red]a\\x1b[2J é.py:1" in result.stderr
    assert "\x1b" not in result.stderr


def test_a_job_leaves_the_users_files_as_they_were(project):
    for name in ("best.pt", "model.safetensors", "runs/1/state", "runs/2/state", "kept/log"):
        project.write(f"real {name}", name)
    script = project.write(
        """
        import os, shutil, torch, safetensors.torch
        model = torch.nn.Linear(2048, 2048).cuda()
        torch.save(model.state_dict(), "best.pt")
        safetensors.torch.save_file(model.state_dict(), "model.safetensors")
        assert torch.load("best.pt")["weight"].shape == (2048, 2048)
        shutil.rmtree("runs/1")
        os.rename("runs/2", "runs/1")
        open("kept/log", "w").write(os.environ["WANDB_MODE"])
        assert os.environ["DO_NOT_TRACK"] == "1"
        assert "memfit-" in os.environ["TRITON_CACHE_DIR"]
        """
    )

    def tree():
        return {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}

    before = tree()
    result = project.predict(script, "--allow-writes", "kept").expect("fits")
    assert tree() == before | {project.folder / "kept/log": b"disabled"}
    writes = {change["path"]: change["kind"] for change in result.report["writes"]}
    assert writes[str(project.folder / "best.pt")] == "modified"
    assert writes[str(project.folder / "model.safetensors")] == "modified"
    assert writes[str(project.folder / "runs/2")] == "deleted"
    assert "modified best.pt" in result.text
