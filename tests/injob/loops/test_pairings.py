"""Peaks that need two things at once: a rare branch and the largest batch, or two large sizes."""

import textwrap

import pytest

from support.skipping import share_of_steps_run

HEADER = """\
import random, torch
model = torch.nn.Linear(32, 16384).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def forward(rows):
    return model(torch.empty(rows, 32, device="cuda"))
def update(loss):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
random.seed(43)
lengths = [100, 120, 4000, 90, 140, 110, 130, 80, 100, 150, 95, 105, 125, 115, 85]
"""
TRAIN = "output = forward(rows)\nupdate(output.sum())\n"
# Step 528, in epoch 36 of 40, is the first multiple of 44 with the largest batch.
RARE = "if step % 44 == 0:\n    "
TEMPORARY = "torch.empty(7000, 16384, device='cuda')\n"


def epochs(body, each_epoch="pass"):
    return (
        f"step = 0\nfor epoch in range(40):\n    {each_epoch}\n"
        "    for i, rows in enumerate(lengths):\n        step += 1\n"
        + textwrap.indent(body, " " * 8)
    )


def two_sizes(loop):
    return f"""
pairs = [(rows, 2100 - rows) for rows in random.choices(range(100, 2000), k=600)]
pairs[400] = 1800, 1800
data = [{{"source": torch.empty(m, 1), "target": torch.empty(n, 1)}} for m, n in pairs]
def loss(source, target):
    first = forward(len(source)).square().sum()
    return first + forward(len(target)).square().sum()
{loop}"""


def in_trainer(on_log="pass"):
    return f"""
import transformers
class Model(torch.nn.Module):
    def forward(self, source, target):
        return {{"loss": loss(source, target)}}
(wrapped := Model()).inner = model
class InOrder(transformers.Trainer):
    def _get_train_sampler(self, *_):
        return range(len(data))
def on_log(*_, **__):
    {on_log}
transformers.PrinterCallback.on_log = on_log
arguments = transformers.TrainingArguments(
    "out", per_device_train_batch_size=1, num_train_epochs=1, logging_steps=40, disable_tqdm=True,
    save_strategy="no", dataloader_pin_memory=False)
InOrder(wrapped, arguments, data_collator=lambda rows: rows[0], train_dataset=data).train()
"""


# The batch of step 400 is not the largest of all, but it is of those that are followed by a log.
WIDE_BATCHES = """
rows = random.choices(range(100, 200), k=600)
rows[210], rows[399] = 4000, 3000
data = [{"source": torch.empty(1, 8192).expand(n, -1), "target": torch.empty(1)} for n in rows]
def loss(source, target):
    return model(source[:, :32]).sum()
"""
IN_LIGHTNING = """
import lightning
class Module(lightning.LightningModule):
    def training_step(self, batch):
        output = self.inner(batch)
        if (self.global_step + 1) % 44 == 0:
            output.repeat(3, 1)
        return output.sum()
    def configure_optimizers(self):
        return optimizer
(module := Module()).inner = model
loader = torch.utils.data.DataLoader(lengths, collate_fn=lambda rows: torch.empty(rows[0], 32))
quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
lightning.Trainer(max_epochs=40, enable_model_summary=False, **quiet).fit(module, loader)
"""
MEETINGS = {
    "temporary": epochs(TRAIN + RARE + TEMPORARY),
    "kept_in_a_list": "samples = []\n" + epochs(TRAIN + RARE + "samples.append(output.detach())"),
    # With this seed, each of these two meets the largest batch only after epoch 19.
    "random_branch": epochs(TRAIN + "if random.random() < 0.06:\n    " + TEMPORARY),
    "shuffled": epochs(TRAIN + "if i == 7:\n    " + TEMPORARY, "random.shuffle(lengths)"),
    "two_sizes_in_trainer": two_sizes(in_trainer()),
}
MORE_MEETINGS = {
    "temporary_that_follows_the_batch": epochs(TRAIN + RARE + "output.repeat(3, 1)"),
    "before_the_backward_pass": epochs(
        f"loss = forward(rows).square().sum()\n{RARE}torch.empty(11000, 16384, device='cuda')\n"
        "update(loss)"
    ),
    "after_the_largest": epochs(RARE.replace("44", "43") + TEMPORARY + TRAIN),
    "factor": epochs(TRAIN + "output.repeat(3 if step % 44 == 0 else 1, 1)"),
    "kept_until_the_next": epochs(TRAIN + RARE + "sample = output.detach()"),
    "kept_in_one_loop": "for step, rows in enumerate(lengths * 40, 1):\n"
    + textwrap.indent(TRAIN + RARE + "sample = output.detach()", "    "),
    "doubled_batch": epochs(RARE + "rows *= 2\n" + TRAIN),
    "two_sizes": two_sizes("for batch in data:\n    update(loss(**batch))"),
    "callback_in_trainer": WIDE_BATCHES + in_trainer(TEMPORARY),
}
HARMLESS = {
    "logging": epochs(TRAIN + RARE + "seen = output.sum().item(), output.argmax(1).max().item()"),
    "small_evaluation": epochs(TRAIN + RARE + "with torch.no_grad(): forward(50)"),
    "at_a_fixed_batch": epochs(TRAIN + "if i == 7:\n    " + TEMPORARY),
}


@pytest.mark.parametrize("name", MEETINGS)
def test_the_peak_of_a_late_meeting_is_found(project, name):
    assert share_of_steps_run(project, HEADER + MEETINGS[name]) < 1


@pytest.mark.parametrize("name", MORE_MEETINGS)
def test_every_other_late_meeting_gives_the_peak(project, name):
    assert share_of_steps_run(project, HEADER + MORE_MEETINGS[name]) < 1


@pytest.mark.ecosystem
def test_a_rare_branch_meets_the_largest_batch_in_lightning(project):
    assert share_of_steps_run(project, HEADER + IN_LIGHTNING) < 1


@pytest.mark.parametrize("name", HARMLESS)
def test_epochs_are_skipped_where_no_meeting_can_raise_the_peak(project, name):
    assert share_of_steps_run(project, HEADER + HARMLESS[name]) < 0.25
