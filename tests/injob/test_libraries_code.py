"""Libraries outside site-packages, and libraries that do what the job itself usually does."""

import pytest

from support import GIB

ALLOCATES = """
    import torch
    def make():
        return torch.empty(1 << 20, device="cuda")
"""
TRAINS = """
    import library, torch
    model = library.Model(64, 4096).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    def train(batch):
        model(batch.cuda()).sum().backward()
        optimizer.step()
"""


def test_installed_and_generated_code_is_not_the_users_wherever_it_lies(project):
    for folder, name in [("early", "first"), ("late", "second")]:
        project.write(ALLOCATES, f"{folder}/{name}/__init__.py")
        project.write(f"{name}/__init__.py,,\n", f"{folder}/{name}-1.0.dist-info/RECORD")
    project.write(ALLOCATES, "unsloth_compiled_cache/generated.py")
    project.write(ALLOCATES, "early/mine.py")
    job = """
        import sys, first, mine
        sys.path += ["late", "unsloth_compiled_cache"]
        import generated, second
        kept = [first.make()]
        kept += [second.make()]
        kept += [generated.make()]
        kept += [mine.make()]
        import os, runpy, shutil, tempfile
        with tempfile.NamedTemporaryFile(prefix="Conv_propagate_", suffix=".py") as layer:
            kept += [runpy.run_path(shutil.copy(mine.__file__, layer.name))["make"]()]
        os.mkdir("a_cache")
        for name in [*(f"a_cache/{n}" for n in range(30)), "model.pt"]:
            open(name, "w").close()
        """
    result = project.predict(job, env={"PYTHONPATH": project.folder / "early"}).expect("fits")
    lines = {(line["file"].rpartition("/")[2], line["line"]) for line in result.device["holders"]}
    assert lines == {("job.py", 4), ("job.py", 5), ("job.py", 6), ("job.py", 10), ("mine.py", 3)}
    assert "created model.pt" in result.text  # A library's cache does not crowd it out.


def test_a_library_that_draws_the_batches_and_sizes_its_chunks_by_free_memory(project):
    library = """
        import torch
        class Model(torch.nn.Linear):
            def forward(self, batch):
                torch.cuda.mem_get_info()
                return super().forward(batch)
        def _own_get_batch_samples(batches):
            return next(batches)
        """
    project.write(library, "site-packages/library.py")
    job = f"""{TRAINS}
    batches = (torch.empty(1 << 16 if n == 700 else 8, 64) for n in range(1000))
    for step in range(1000):
        train(library._own_get_batch_samples(batches))
    """
    path = {"PYTHONPATH": project.folder / "site-packages"}
    result = project.predict(job, env=path).expect("fits")
    assert result.report["coverage"]["steps_run"] < 50
    assert result.device["peak"]["step"] == 701
    assert result.device["peak_allocated_bytes"] > GIB
    assert "sizes_by_memory" in result.assumed


LATE_STATE = """
    import torch
    class Averaging(torch.optim.Optimizer):
        def step(self):
            for group in self.param_groups:
                for parameter in group["params"]:
                    state = self.state[parameter]
                    if not state:
                        state["step"] = 0
                    state["step"] += 1
                    if state["step"] == group["start"]:
                        state["average"] = torch.empty(1 << 20, device="cuda")
    """


@pytest.mark.parametrize("folder", ["site-packages", "own"])
def test_an_optimizer_that_begins_a_stage_by_each_parameters_own_count(project, folder):
    project.write(LATE_STATE, f"{folder}/averaging.py")
    job = """
        import torch, averaging
        model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(150))).cuda()
        optimizer = averaging.Averaging(model.parameters(), {"start": 5000})
        for step in range(20_000):
            model(torch.empty(4, device="cuda")).sum().backward()
            optimizer.step()
        """
    result = project.predict(job, env={"PYTHONPATH": project.folder / folder}).expect("fits")
    assert result.report["coverage"]["complete"]
    assert result.report["coverage"]["steps_run"] < 50
    assert result.device["peak_allocated_bytes"] > 300 * (4 << 20)
