"""Jobs with a later stage, a rare batch or a leak are followed to their end in few steps."""

import pytest

from injob.loops import forms
from support import GIB, ROOT

SHAPES = ROOT / "benchmarks" / "verdicts" / "jobs"
ROW = 32768 * 4  # Of the output of their model.


# The card holds them all, so that each takes one run. The peak shows what was reached.
@pytest.mark.parametrize(
    ("name", "steps", "peak_step", "peak_rows"),
    [
        ("while_with_counter", 2001, 901, 200_000),
        ("counter_that_resets", 3000, 2251, 200_000),
        ("accumulation_by_remainder", 375, 301, 200_000),
        ("iterator_kept_by_hand", 3000, 2502, 200_000),
        ("late_long_batch", 2000, 1701, 200_000),
        ("stage_from_a_table", 2000, 1001, 200_000),
        ("loader_with_workers", 1800, 501, 36_000),
        ("two_optimizers", 1500, 16, 9000),
        ("kept_for_one_epoch", 9000, None, 2 * 1500 * 16),
        ("branch_never_taken", 2000, 1, 0),
    ],
)
def test_the_peak_is_reached_at_its_own_step(project, name, steps, peak_step, peak_rows):
    result = project.predict(SHAPES / f"{name}.py").expect("fits")
    coverage, device = result.report["coverage"], result.device
    assert (coverage["complete"], result.report["steps"]) == (True, steps)
    assert coverage["steps_run"] + coverage["steps_skipped"] == steps
    assert coverage["steps_run"] < 70
    assert 0 < device["peak_allocated_bytes"] - peak_rows * ROW < GIB
    assert peak_step in (None, device["peak"]["step"])
    assert result.report["growth"] is None


def test_an_evaluation_counts_only_on_top_of_the_optimizers_state(project):
    result = project.predict(SHAPES / "evaluation_before_state.py", gpu="t4").expect("oom")
    assert result.report["oom"]["step"] == 251
    assert not result.report["oom"]["needed_is_lower_bound"]
    assert project.confirm_cards(result)


@pytest.mark.parametrize(
    ("name", "step"), [("leak_in_every_tenth_step", 2300), ("graphs_kept_in_validation", 501)]
)
def test_what_a_rare_step_or_a_later_loop_keeps_fills_the_card(project, name, step):
    report = project.predict(SHAPES / f"{name}.py", gpu=project.card(14.6)).expect("oom").report
    assert report["oom"]["step"] == pytest.approx(step, abs=10)


def test_a_buffer_that_fills_late_grows_and_gets_no_advice_that_it_fits(project):
    job = """
        import collections, torch
        model = torch.nn.Linear(8, 8).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        buffer = collections.deque(maxlen=200_000)
        for step in range(1_000_000):
            buffer.append(torch.empty(1 << 16, device="cuda"))
            model(torch.empty(8, device="cuda")).sum().backward()
            optimizer.step()
        """
    result = project.predict(job, gpu="l40s").expect("grows")
    room = result.device["capacity_bytes"] - result.device["overhead_bytes"]
    assert result.report["growth"]["oom_at_step"] == pytest.approx(room / (1 << 18), rel=0.01)
    assert "fits" not in [entry["verdict"] for entry in result.report["advice"]]


def test_lists_of_results_get_their_real_length(project):
    result = project.predict(SHAPES / "results_must_line_up.py").expect("fits")
    assert result.report["coverage"]["iterations_skipped"] > 1000


def test_a_condition_in_a_library_is_waited_for(project):
    result = project.predict(SHAPES / "condition_in_a_library.py").expect("fits")
    assert result.report["coverage"]["complete"]
    assert result.device["peak_allocated_bytes"] > 200_000 * ROW


def test_generation_fills_its_cache_without_running_every_token(project):
    job = """
        import json, torch, transformers
        config = transformers.LlamaConfig(
            vocab_size=2000, hidden_size=512, intermediate_size=512, num_hidden_layers=2,
            num_attention_heads=4,
        )
        with torch.device("cuda"):
            model = transformers.LlamaForCausalLM(config)
        prompts = torch.ones(16, 8, dtype=torch.long, device="cuda")
        found = []
        for more in ({"do_sample": True, "output_scores": True}, {"num_beams": 2}):
            torch.cuda.reset_peak_memory_stats()
            out = model.generate(prompts, max_new_tokens=80, return_dict_in_generate=True, **more)
            found += [out.sequences.shape[1], torch.cuda.max_memory_allocated()]
            del out
        print(json.dumps(found))
        """
    default, whole = (project.predict(job, "--steps", s).expect("fits") for s in ("auto", "all"))
    assert default.printed == pytest.approx(whole.printed, rel=0.03)
    assert default.printed[::2] == [88, 88]
    assert default.report["coverage"]["iterations_skipped"] > 140


def test_a_rare_step_is_found_however_it_is_written(project):
    job = """
        import json, random, torch
        model = torch.nn.Linear(8, 8).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        seen = []
        def train(rows=1):
            model(torch.empty(rows, 8, device="cuda")).sum().backward()
            optimizer.step()
            if rows > 1 and rows not in seen:
                seen.append(rows)
        table, milestones, rows_at = {777: 2}, [555], lambda step: 3 if step == 333 else 1
        chosen = lambda step: 4 if step == 444 else 1
        for step in range(1000):
            train(table.get(step, 1))
        for step in range(1000):
            train(chosen(step))
        for step in range(1000):
            train(5 if step in milestones else 1)
        for step in range(1, 1000):
            _, rest = divmod(step, 600)
            train(1 if rest else 6)
        for step in range(1000):
            match step:
                case 888:
                    train(7)
                case _:
                    train()
        for step in range(1000):
            train(rows_at(step))
        for step in range(20_000):
            train(8 if random.random() < 0.001 else 1)
        print(json.dumps(seen))
        """
    result = project.predict(job).expect("fits")
    assert result.printed == [2, 4, 5, 6, 7, 3, 8]
    assert result.report["coverage"]["steps_run"] < 200


def test_a_rare_step_is_found_through_tables_comprehensions_and_pure_functions(project):
    result = project.predict(forms.script(forms.FORESEEN)).expect("fits")
    assert result.printed == dict.fromkeys(forms.FORESEEN, True)
    assert result.report["coverage"]["complete"]


def test_a_fit_says_what_it_assumes_of_the_steps_that_it_skipped(project):
    job = forms.script({"uniform": "for step in range(20):\n    train()"})
    for steps, is_assumed in (("auto", True), ("all", False)):
        result = project.predict(job, "--steps", steps).expect("fits")
        kinds = [entry["kind"] for entry in result.report["assumptions"]]
        assert ("no_hidden_stage" in kinds) == is_assumed


def test_what_only_logs_or_counts_casts_no_doubt(project):
    job = """
        import collections, datetime, os, random, statistics
        import numpy as np, torch
        model = torch.nn.Linear(8, 8).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        window, totals, position, shard = [0.0], collections.defaultdict(float), 0, 0
        for name in "01":
            np.save(f"{name}.npy", np.empty(1000))
        for step in range(100_000):
            if (position := position + 4) and step % 250 == 0:
                shard = (shard + 1) % 2
                tokens = np.load(f"{shard}.npy")
            optimizer.param_groups[0]["lr"] = 0.1 * np.cos(np.pi * step / 200_000)
            if model.weight.dtype in (torch.float16, torch.bfloat16):
                model.float()
            output = model(torch.empty(8, device="cuda"))
            output.sum().backward()
            optimizer.step()
            window = [*window[-20:], random.random()]
            if step % 100 == 0:
                line = f"{np.mean(window):.2f} {datetime.timedelta(seconds=int(step * 0.1))}"
                totals[line[0]] += statistics.fmean([step, 1]) + statistics.NormalDist().cdf(step)
                path, scores = os.path.join("runs", f"{step}.pt"), np.random.rand(10_000)
                for label in range(5):
                    right = (output.long() == label).sum().item() + int(np.sum(scores > label))
        """
    coverage = project.predict(job).expect("fits").report["coverage"]
    assert coverage["complete"]
    assert coverage["steps_run"] < 100


def test_counters_that_set_no_size_cast_no_doubt(project):
    coverage = project.predict(forms.script(forms.HARMLESS)).expect("fits").report["coverage"]
    assert coverage["complete"]
    assert coverage["steps_run"] < 30 * len(forms.HARMLESS)


@pytest.mark.slow
def test_a_rare_step_that_cannot_be_foreseen_is_named_in_an_incomplete_fit(project):
    job = forms.script(forms.UNFORESEEABLE, extra_requests=1000)
    coverage = project.predict(job, "--timeout", "200").expect("fits").report["coverage"]
    named = {gap["function"] for gap in coverage["doubts"] + coverage["unreached"]}
    assert (coverage["complete"], coverage["stopped_by"]) == (False, "end")
    assert named == {f"{name}_" for name in forms.UNFORESEEABLE}


def test_a_dict_that_seldom_gets_a_new_key_grows(project):
    job = """
        import torch
        model = torch.nn.Linear(8, 8).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        kept = {}
        for step in range(1_000_000):
            model(torch.empty(8, device="cuda")).sum().backward()
            optimizer.step()
            kept[step // 100] = torch.empty(1 << 22, device="cuda")
        """
    result = project.predict(job, gpu="h100-80gb").expect("grows")
    room = result.device["capacity_bytes"] - result.device["overhead_bytes"]
    assert result.report["growth"]["oom_at_step"] == pytest.approx(100 * room / (1 << 24), rel=0.02)


def test_lists_that_each_step_makes_anew_do_not_stop_the_skipping(project):
    job = """
        import torch
        model = torch.nn.Linear(8, 8).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        def add(parts, size):
            parts.append(torch.empty(size, device="cuda"))
        def train():
            seen_made, unseen = [], [torch.empty(8, device="cuda")]
            add(seen_made, 1 << 28)
            seen_made.append(torch.empty(8, device="cuda"))
            unseen.append(torch.empty(1 << 20, device="cuda"))
            model(unseen[0]).sum().backward()
            optimizer.step()
        for step in range(100_000):
            train()
        """
    report = project.predict(job, "--timeout", "60").expect("fits").report
    assert (report["coverage"]["complete"], report["steps"]) == (True, 100_000)
    assert report["coverage"]["steps_run"] < 30


def test_a_list_at_the_address_of_a_passing_one_keeps_its_length(project):
    """Whether Python uses an address again is chance, so the job cuts the same list unseen."""
    job = """
        import json, torch
        model = torch.nn.Linear(8, 8).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        def passing():
            parts = []
            parts.append(1)
            parts.append(2)
            return parts
        last, seen = [0], set()
        for step in range(100_000):
            seen.add(len(last))
            model(torch.empty(8, device="cuda")).sum().backward()
            optimizer.step()
            last = passing()
            del last[1:]
        print(json.dumps([*seen]))
        """
    assert project.predict(job).expect("fits").printed == [1]


@pytest.mark.parametrize("adds", ["kept.append(block)", "add(kept, block)"])
def test_a_list_that_is_emptied_out_of_sight_is_not_taken_to_stay_empty(project, adds):
    job = f"""
        import torch
        model = torch.nn.Linear(8, 8).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        def add(parts, part):
            parts.append(part)
        kept = list()
        for step in range(1200):
            block = torch.empty(1 << 22, device="cuda")
            {adds}
            model(torch.empty(8, device="cuda")).sum().backward()
            optimizer.step()
            kept = [each for each in kept if step >= 1000]
        """
    peak = project.predict(job).expect("fits").device["peak_allocated_bytes"]
    assert peak == pytest.approx(200 * 16 << 20, rel=0.02)


def test_a_list_that_is_seldom_made_anew_still_fills_up(project):
    job = """
        import torch
        model = torch.nn.Linear(8, 8).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        kept = list()
        for step in range(3000):
            kept.append(torch.empty(1 << 20, device="cuda"))
            model(torch.empty(8, device="cuda")).sum().backward()
            optimizer.step()
            if step in (0, 1, 2, 3, 2500):
                kept = list()
        """
    peak = project.predict(job).expect("fits").device["peak_allocated_bytes"]
    assert peak == pytest.approx(2497 * 4 << 20, rel=0.01)


def test_a_search_of_the_models_layers_leaves_nothing_undecided(project):
    job = """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU()).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(100_000):
            if step % 250 == 0:
                for name, module in model.named_modules():
                    if "Float8" in type(module).__name__:
                        module.bfloat16()
            model(torch.empty(8, device="cuda")).sum().backward()
            optimizer.step()
        """
    assert project.predict(job).expect("fits").report["coverage"]["complete"]
