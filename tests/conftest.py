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
# They start several ranks, a compiler, large models or many jobs, so `make test-slow` has them.
SLOW = (
    "sources/vgpu/test_ranks.py",
    "sources/vgpu/test_libraries.py::test_well_known_models_train",
    "injob/loops/test_generated.py",
    "test_the_peak_of_a_late_meeting",
    "injob/loops/test_kept_memory.py::test_every",
    "test_a_list_that_a_library_trims",
    "test_a_rare_step_is_found_through_tables",
    "test_the_tracer_gives_the_virtual_gpus_peaks",
    "test_options_and_cards_can_be_swept",
    "test_each_cell_is_its_own_prediction",
    "test_compilation_stays_on",
    "test_reduce_overhead",
    "test_a_model_from_the_hub_on_a_cluster",
    "test_a_full_selfcheck",
    "test_the_time_limit_ends_the_whole_tree",
    "test_a_leak_is_projected_to_the_step",
    "test_an_evaluation_counts_only_on_top",
    "test_a_prediction_is_within_a_tenth_of_a_real_run",
    "test_a_job_that_is_large_only_on_an_old_card",
)
# The costliest cases of features that other tests cover too. With them, `.ci/run` would take too
# long, so `make test-exhaustive` has them, even if they are also marked slow.
EXHAUSTIVE = (
    "test_every_way_to_fill_and_empty_a_list",
    "test_every_list_that_changes_unseen",
    "test_every_other_late_meeting",
    "test_a_cache_larger_than_any_card",
    "test_a_rank_for_each_stage",
    "test_every_stage_gets_through_a_distributed_checkpoint",
    "test_both_engines_make_the_same_requests_in_training_and_generation",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(part in item.nodeid for part in QUICK):
            item.add_marker("quick")
        if any(part in item.nodeid for part in EXHAUSTIVE):
            item.add_marker("exhaustive")
        if any(part in item.nodeid for part in SLOW):
            item.add_marker("slow")
