"""Lightning, with a model, an optimizer and Mixup from timm."""

import json

import pytest

pytestmark = pytest.mark.ecosystem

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
    assert result.report["coverage"]["complete"]
    assert result.report["steps"] == 3000
    assert result.report["coverage"]["steps_run"] < 60
    assert at_peak["optimizer"] == pytest.approx(2 * weights(result), rel=0.05)
    assert 1.5 < at_peak["activations"] / mixed.device["at_peak"]["activations"] < 2


def test_validation_is_reached_in_a_late_epoch(project):
    job = """
        import lightning, torch
        from torch.utils.data import DataLoader
        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net, self.outputs = torch.nn.Linear(4, 1 << 20), []
            def training_step(self, x):
                return self.net(x).sum()
            def validation_step(self, x):
                if self.current_epoch == 30:
                    self.outputs.append(self.net(x))
            def configure_optimizers(self):
                return torch.optim.AdamW(self.parameters())
        lightning.Trainer(
            max_epochs=50, accumulate_grad_batches=2, logger=False, enable_checkpointing=False,
        ).fit(Model(), DataLoader(torch.zeros(800, 4), 4), DataLoader(torch.zeros(400, 4), 4))
        """
    result = project.predict(job).expect("fits")
    assert (result.report["steps"], result.report["coverage"]["complete"]) == (5000, True)
    assert result.report["coverage"]["steps_run"] < 150
    assert result.device["peak_allocated_bytes"] > 400 * 4 << 20


def test_a_callback_of_lightnings_unfreezes_the_backbone_in_a_late_epoch(project):
    job = """
        import lightning, torch
        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.backbone, self.head = torch.nn.Linear(8192, 8192), torch.nn.Linear(8192, 2)
            def training_step(self, x):
                return self.head(self.backbone(x)).sum()
            def configure_optimizers(self):
                return torch.optim.Adam(self.head.parameters())
        lightning.Trainer(
            max_epochs=60, logger=False, enable_checkpointing=False,
            callbacks=[lightning.pytorch.callbacks.BackboneFinetuning(30)],
        ).fit(Model(), torch.utils.data.DataLoader(torch.zeros(40, 8192), 4))
        """
    result = project.predict(job).expect("fits")
    assert result.report["coverage"]["complete"]
    assert result.report["coverage"]["steps_run"] < 150
    assert result.device["at_peak"]["optimizer"] > 2 * 4 * 8192**2
