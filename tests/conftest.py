import pytest

pytest.register_assert_rewrite("support")

from support import Project  # noqa: E402


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


# They run in this process, or on made-up machines, so that together they take under two minutes.
QUICK = (
    "api/explain/test_bad_files.py",
    "api/explain/test_logs.py",
    "api/explain/test_snapshots.py",
    "injob/loops/test_rewriting.py",
    "interface/test_released.py",
    "machine/test_amd.py",
    "models/test_cards.py",
    "report/test_schema.py",
    "test_layers.py",
    "[predict-oom]",
    "[estimate-tracer]",
    "[measure-cuda]",
)
# They start several ranks, a compiler or large models, so `make test-slow` has them.
SLOW = (
    "sources/vgpu/test_ranks.py",
    "sources/vgpu/test_libraries.py::test_well_known_models_train",
    "injob/loops/test_generated.py",
    "test_the_peak_of_a_late_meeting",
    "injob/loops/test_kept_memory.py::test_every",
    "test_compilation_stays_on",
    "test_reduce_overhead",
    "test_a_model_from_the_hub_on_a_cluster",
    "test_a_full_selfcheck",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(part in item.nodeid for part in QUICK):
            item.add_marker("quick")
        if any(part in item.nodeid for part in SLOW):
            item.add_marker("slow")
