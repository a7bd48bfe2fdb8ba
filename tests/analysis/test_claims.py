"""A report claims no more than was seen. tests/native/ has each rule; here they meet real jobs."""

import pytest

from support import GIB, MIB

ATTENTION = """
    import torch
    qkv = torch.nn.Linear(1024, 3072, device="cuda", dtype=torch.bfloat16)
    optimizer = torch.optim.SGD(qkv.parameters(), lr=0.1)
    for _ in range(3):
        x = torch.empty(1, 16384, 1024, device="cuda", dtype=torch.bfloat16)
        q, k, v = qkv(x).view(1, -1, 3, 16, 64).permute(2, 0, 3, 1, 4)
        torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).sum().backward()
        optimizer.step()
"""
# Each step takes twice as much as the last, up to 128 GiB.
DOUBLING = """
    import torch
    model = torch.nn.Linear(1024, 1024, device="cuda")
    for step in range(4):
        model(torch.empty(1 << (21 + step), 1024, device="cuda")).sum().backward()
"""


def test_a_card_without_fused_attention_is_not_listed(project):
    result = project.predict(ATTENTION, gpu=None, env={"CUDA_VISIBLE_DEVICES": "0"}).expect("fits")
    assert "rtx-3060" in result.named_cards
    assert not {"t4", "v100-32gb"} & {*result.named_cards, *result.report["cards_not_tried"]}
    assert result.report["other_kernels"]["peak_total_bytes"] > 32 * GIB


def test_a_job_that_is_large_only_on_an_old_card_is_sent_to_a_small_new_one(project):
    result = project.predict(ATTENTION, gpu="t4").expect("oom")
    oom = result.report["oom"]
    assert (
        oom["needed_bytes"]
        > 32 * GIB
        > 2 * GIB
        > result.report["other_kernels"]["peak_total_bytes"]
    )
    advised = [advice["card"] for advice in result.report["advice"] if advice["card"]]
    assert oom["smallest_card"] == advised[0] == "rtx-3070"
    assert "with the kernels of a100-80gb" in result.text
    assert "rtx-3070" in project.confirm_cards(result)


def test_the_need_is_for_the_whole_job(project):
    result = project.predict(DOUBLING, gpu="rtx-4090").expect("oom")
    oom = result.report["oom"]
    assert (oom["step"], oom["needed_is_lower_bound"]) == (2, False)
    assert oom["needed_bytes"] > 128 * GIB
    assert oom["smallest_card"] in project.confirm_cards(result)


def test_a_need_for_a_part_of_the_job_says_at_least_and_names_no_card(project):
    result = project.predict(DOUBLING, "--steps", 2, gpu="rtx-4090").expect("oom")
    oom = result.report["oom"]
    assert oom["needed_is_lower_bound"]
    assert oom["needed_bytes"] == pytest.approx(32 * GIB, abs=600 * MIB)
    assert "Needs at least 32." in result.text
    assert "the run without a limit, after step 2" in result.text
    assert result.named_cards == []
    assert "fits" not in [entry["verdict"] for entry in result.report["advice"]]


def test_an_incomplete_fit_says_so_and_fails_under_strict(project):
    page = project.folder / "report.html"
    result = project.predict(DOUBLING, "--steps", 1, "--strict", "--html", page)
    assert (result.report["verdict"], result.code) == ("fits", 3)
    assert "step_limit" in result.report["coverage"]["reasons"]
    assert not any(card["complete"] for card in result.report["cards"])
    assert "FITS, BUT INCOMPLETE on a100-40gb" in result.text
    assert "Stopped after step 1" in result.text
    assert '<strong class="unsure">FITS, BUT INCOMPLETE</strong>' in page.read_text()
    assert "<dt>Stopped</dt>" in page.read_text()


def test_the_error_that_ends_the_job_leads_and_is_not_blamed_on_the_cache(project):
    result = project.predict(
        """
        import torch
        def mebibytes(count):
            return torch.empty(count << 20, dtype=torch.uint8, device="cuda")  # ends
        try:
            torch.empty(3 << 30, dtype=torch.uint8, device="cuda")  # survived
        except torch.OutOfMemoryError:
            mebibytes(1200)
        finally:
            torch.cuda.empty_cache()
        mebibytes(1200)
        kept = [mebibytes(2), mebibytes(1400), mebibytes(2000)]
        """,
        gpu=project.card(2),
    ).expect("oom")
    oom = result.report["oom"]
    assert (oom["line"], oom["requested_bytes"]) == (result.line_of("# ends"), 1400 * MIB)
    assert (oom["cause"], oom["caught"]) == ("capacity", False)
    assert [other["line"] for other in oom["survived"]] == [result.line_of("# survived")]
    assert "live memory alone goes on to need 3.42 GiB" in result.text
    assert "Survived a failed request for 3.00 GiB" in result.text


# It counts its steps where memfit does not look, so skipping any makes it fail.
COUNTS_ON_EVERY_STEP = """
    import os, sys, torch
    model = torch.nn.Linear(64, 64, device="cuda")
    log = os.memfd_create("steps")
    for step in range(int(sys.argv[1])):
        model(torch.empty(8, 64, device="cuda")).sum().backward()
        os.write(log, b".")
    assert os.fstat(log).st_size == step + 1, "steps are missing"
"""


def test_a_job_that_skipping_breaks_is_run_in_full(project):
    result = project.predict(COUNTS_ON_EVERY_STEP, args=[200]).expect("fits")
    coverage = result.report["coverage"]
    assert (coverage["steps_run"], coverage["complete"]) == (200, True)
    assert coverage["skipping_failed"]


def test_where_that_would_take_too_long_the_failure_is_explained(project):
    result = project.predict(COUNTS_ON_EVERY_STEP, args=[10**8]).expect("unknown")
    assert "steps are missing" in result.text
    assert "may be the cause: --steps all tells" in result.text
    assert result.device["basis"] == "lower-bound"
    assert result.device["peak_allocated_bytes"] > 0


def test_training_on_the_cpu_is_no_answer_about_the_card(project):
    result = project.predict("""
        import torch
        torch.zeros(1).cuda()
        model = torch.nn.Linear(8, 8)
        for _ in range(3):
            model(torch.ones(8)).sum().backward()
        model.weight.cuda()
    """).expect("unknown")
    assert "ran its model on the CPU" in result.text
