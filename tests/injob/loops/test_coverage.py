"""What memfit says of the parts of a job that it did not see."""

import sys

import pytest

from support import GIB

SETUP = """
    import time, torch
    model = torch.nn.Linear(64, 4096).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    def train(rows=8):
        model(torch.empty(rows, 64, device="cuda")).sum().backward()
        optimizer.step()
"""
# A time limit is also the budget, of which a loop gets a share for reading its data.
SHORT_BUDGET = ("--timeout", 40)


def unreached(result):
    return [(line["line"], line["reason"]) for line in result.report["coverage"]["unreached"]]


def test_a_branch_on_the_clock_is_named_and_fails_strict(project):
    job = f"""{SETUP}
    last = time.time()
    for step in range(1_000_000):
        train()
        if time.time() - last > 3600:
            train(1 << 22)  # hourly
        if time.time() - last > 7200:
            torch.save(model.state_dict(), "model.pt")
    """
    result = project.predict(job, "--strict")
    assert (result.code, result.report["verdict"]) == (3, "fits")
    assert unreached(result) == [(result.line_of("# hourly"), "undecided")]
    assert "INCOMPLETE" in result.text


def test_a_swallowed_error_leaves_nothing_to_judge(project):
    job = f"""{SETUP}
    def main():
        for rows in torch.load("/no/such/data.pt"):  # raises
            train(rows)
    try:
        main()
    except Exception:
        pass
    """
    result = project.predict(job).expect("unknown")
    problem = result.report["problem"]
    assert (problem["kind"], problem["line"]) == ("swallowed_error", result.line_of("# raises"))


def test_a_step_limit_names_what_lies_ahead(project):
    job = f"""{SETUP}
    for epoch in range(10):
        for step in range(100):
            train()
    train(64)  # later
    """
    result = project.predict(job, "--steps", 5).expect("fits")
    assert unreached(result) == [(result.line_of("# later"), "ahead")]
    assert result.report["coverage"]["steps_planned"] == 1000


@pytest.mark.parametrize(("options", "steps"), [((), 400), (("--steps", 300), 300)])
def test_a_job_is_planned_for_no_fewer_steps_than_it_took(project, options, steps):
    job = f"""{SETUP}
    for step in range(1000):
        if step == 0 or step > 600:
            train()
    """
    coverage = project.predict(job, *options).expect("fits").report["coverage"]
    assert coverage["steps_planned"] == steps
    assert coverage["steps_planned_is_lower_bound"] == bool(options)


def test_slow_data_is_searched_by_its_lengths_or_sampled(project):
    job = f"""{SETUP}
    class Clips(torch.utils.data.Dataset):
        def __init__(self, sizes):
            self.sizes = sizes
        def __len__(self):
            return len(self.sizes)
        def __getitem__(self, index):
            time.sleep(0.01)  # So that hardly more batches are skipped by reading than run.
            return torch.zeros(self.sizes[index], 1)
    uniform = Clips([16] * 200_000)
    varying = Clips([1 << 18 if n == 150_000 else 16 + n % 7 for n in range(200_000)])
    varying.lengths = varying.sizes
    for clips in (uniform, varying):
        loader = torch.utils.data.DataLoader(clips, 2, num_workers=1, collate_fn=torch.cat)
        for index, batch in enumerate(loader):  # loop
            train(len(batch))
        print(index)
    """
    result = project.predict(job, *SHORT_BUDGET).expect("fits")
    coverage = result.report["coverage"]
    assert result.stdout.split() == ["99999", "99999"]
    assert (coverage["complete"], result.report["steps"]) == (True, 200_000)
    assert result.device["peak"]["step"] == 175_001
    assert result.device["peak_allocated_bytes"] > 4 * GIB
    assert [entry["line"] for entry in coverage["sampled_data"]] == [result.line_of("# loop")]


def test_sizes_that_cannot_be_foreseen_leave_the_fit_incomplete(project):
    job = f"""{SETUP}
    import zlib
    for step in range(1_000_000):
        train(100 + zlib.crc32(bytes(step % 1000)) % 3000)
    """
    coverage = project.predict(job, *SHORT_BUDGET).expect("fits").report["coverage"]
    assert not coverage["complete"]
    assert len(coverage["doubts"]) == 1


def test_a_job_that_sizes_itself_is_told_from_one_that_logs(project):
    job = f"""{SETUP}
    print(torch.cuda.get_device_properties(0).total_memory / 1e9)  # logs
    free, _ = torch.cuda.mem_get_info()  # sizes
    rows = free // 1_000_000
    train(rows)
    """
    result = project.predict(job).expect("fits")
    lines = {entry["kind"]: entry["line"] for entry in result.report["assumptions"]}
    assert lines["reads_free_memory"] == result.line_of("# logs")
    assert lines["sizes_by_memory"] == result.line_of("# sizes")


RANK = """
        import os, torch, torch.distributed as dist
        rank = int(os.environ["RANK"])
        torch.cuda.set_device(rank)
        dist.init_process_group("nccl")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 4096).cuda())
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""


def on_two_ranks(project, job, *flags):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--nproc-per-node",
        2,
    ]
    return project.run("--gpus", 2, *flags, "--", *launcher, project.write(RANK + job))


@pytest.mark.slow
def test_one_ranks_leak_is_projected_and_ends_all_ranks(project):
    job = """
        kept = {}
        for step in range(10_000_000):
            model(torch.empty(8, 64, device="cuda")).sum().backward()
            optimizer.step()
            if rank == 1:
                kept[step] = torch.empty(1 << 16, device="cuda")
        """
    report = on_two_ranks(project, job, *SHORT_BUDGET).expect("grows").report
    assert (report["growth"]["rank"], report["coverage"]["stopped_by"]) == (1, "overflow")
    assert report["growth"]["bytes_per_step"] == pytest.approx(1 << 18, rel=0.01)


@pytest.mark.slow
def test_powersgd_starts_at_its_own_step(project):
    job = """
        from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook as hooks
        state = hooks.PowerSGDState(None, start_powerSGD_iter=1000)
        model.register_comm_hook(state, hooks.powerSGD_hook)
        for step in range(1020):
            model(torch.empty(8, 64, device="cuda")).sum().backward()
            optimizer.step()
        assert state.error_dict
        dist.destroy_process_group()
        """
    coverage = on_two_ranks(project, job).expect("fits").report["coverage"]
    assert coverage["complete"]
    assert coverage["steps_run"] < 50


@pytest.mark.slow
def test_ranks_skip_alike_although_their_data_differs(project):
    job = """
        lengths = [8 + n * (rank + 3) % 50 for n in range(2000)]
        lengths[700] = 1 << 18 if rank == 1 else 8
        for step, rows in enumerate(lengths):
            model(torch.empty(rows, 64, device="cuda")).sum().backward()
            optimizer.step()
            if rank == 0 and step % 500 == 499:
                with torch.no_grad():
                    for _ in range(50):
                        model.module(torch.empty(8, 64, device="cuda"))
        dist.destroy_process_group()
        """
    report = on_two_ranks(project, job).expect("fits").report
    assert (report["steps"], report["coverage"]["complete"]) == (2000, True)
    assert report["coverage"]["steps_run"] < 150
    assert report["devices"][1]["peak"]["step"] == 701


def test_fragmentation_that_skipping_causes_is_no_verdict(project):
    job = """
        import torch
        layers = torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 32768)
        model = torch.nn.Sequential(*layers).cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        def train(rows):
            loss = model(torch.empty(rows, 64, device="cuda")).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        for step in range(1600):
            train(1000 + 50 * step)
        """
    result = project.predict(job, "--timeout", 3000, gpu="t4").expect("fits")
    assert result.report["coverage"]["complete"]


def test_a_stage_that_waits_for_a_plateau_is_named(project):
    """The stand-in loss never rises, so here the counters stand still. A real loss would."""
    job = f"""{SETUP}
    class Plateau:
        best, misses = float("inf"), 0
        def __call__(self, loss):
            if loss <= self.best:
                self.best, self.misses = loss, 0
                return False
            self.misses += 1
            return self.misses > 2
    plateau, best, waited = Plateau(), float("inf"), 0
    for epoch in range(100_000):
        train()
        loss = model(torch.empty(8, 64, device="cuda")).sum().item()
        if loss <= best:
            best, waited = loss, 0
        else:
            waited += 1
        if waited >= 3:
            train(1 << 22)  # counted
        if plateau(loss):
            train(1 << 23)  # returned
        if epoch < 0:
            train(1 << 24)
    """
    result = project.predict(job).expect("fits")
    lines = [result.line_of(marker) for marker in ("# counted", "# returned")]
    assert unreached(result) == [(line, "undecided") for line in lines]


def test_a_job_that_an_early_fetch_breaks_is_run_again_in_full(project):
    job = """
        import torch
        model = torch.nn.Linear(8, 8).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        def batches():
            for rows in range(1, 1000):
                times[rows] = 0.1
                yield torch.empty(2 ** min(rows, 20), 8)
        data = batches()
        for step in range(30):
            times = {}
            model(next(data).cuda()).sum().backward()
            optimizer.step()
            print(sum(times.values()) / len(times))
        """
    report = project.predict(job).expect("fits").report
    assert (report["coverage"]["skipping_failed"], report["steps"]) == (True, 30)
