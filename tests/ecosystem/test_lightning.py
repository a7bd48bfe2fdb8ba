"""Lightning, with a model, an optimizer and Mixup from timm."""

import json

import pytest

IMAGES = 32 * 3 * 224 * 224 * 4


def weights(result):
    """The job prints them first, ahead of Lightning's progress bar."""
    return json.loads(result.stdout.splitlines()[0])["weights"]


@pytest.fixture(scope="module")
def mixed(predict):
    return predict("lightning_timm", "16-mixed", 64).expect("fits")


def test_scaled_steps_are_taken_and_early_stopping_does_not_end_the_run(mixed):
    at_peak = mixed.device["at_peak"]
    assert mixed.report["steps"] == 6
    assert mixed.printed["best"].endswith("epoch=2-step=6.ckpt")
    assert mixed.report["coverage"]["evaluation_seen"]
    assert at_peak["parameters"] == pytest.approx(weights(mixed), rel=0.05)
    assert at_peak["optimizer"] == pytest.approx(2 * weights(mixed), rel=0.05)
    assert at_peak["inputs"] == pytest.approx(IMAGES, rel=0.05)


def test_passes_inside_the_optimizers_closure_keep_their_categories(predict, mixed):
    result = predict("lightning_timm", "32", 32000).expect("fits")
    at_peak = result.device["at_peak"]
    assert result.report["coverage"]["stopped_by"] == "settled"
    assert result.report["steps"] < 30
    assert at_peak["optimizer"] == pytest.approx(2 * weights(result), rel=0.05)
    assert 1.5 < at_peak["activations"] / mixed.device["at_peak"]["activations"] < 2
