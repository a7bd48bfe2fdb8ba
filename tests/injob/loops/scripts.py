"""Writes training scripts at random: nested loops, stages, leaks and varying shapes.

A row of the model's output takes 64 KiB, so 16,384 rows are 1 GiB.
"""

import random

HEADER = """\
import collections, random, types
import torch
from torch.utils.data import DataLoader
model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.Linear(64, 16384)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
state = types.SimpleNamespace(step=0)
kept = []
window = collections.deque(maxlen=70)
by_step = {}
small = [torch.empty(1, device="cuda")] * REQUESTS
def forward(rows):
    torch._foreach_add(small, 1)
    return model(torch.empty(rows, 32, device="cuda"))
def evaluate(rows, batches):
    with torch.no_grad():
        for _ in range(batches):
            forward(rows)
def due(step, every):
    return step > 0 and step % every == 0
"""
FOOTER = """
print(torch.cuda.memory_stats()["requested_bytes.all.peak"])
"""
TOO_MANY = 300_000  # Rows that no card of the tests holds.


def script(seed):
    choose = random.Random(seed)
    lines = _training(choose)
    if choose.random() < 0.4:
        lines.append(f"evaluate({_rows(choose)}, {choose.randint(1, 30)})")
    method = ["def fit(self):", "    self.step = 0", *_indented(lines)]
    method = [line.replace("state.step", "self.step") for line in method]
    lines = choose.choice(
        [
            lines,
            ["def main():", *_indented(lines), "main()"],
            ["class Trainer:", *_indented(method), "Trainer().fit()"],
        ]
    )
    # A loop that makes few requests is cheap, and is left to run where a real model's is not.
    requests = choose.choice([1, 400, 400])
    return f"REQUESTS = {requests}\n" + HEADER + "\n".join(lines) + FOOTER


def _indented(lines):
    return ["    " + line for line in lines]


def _rows(choose):
    return TOO_MANY if choose.random() < 0.12 else choose.randint(3000, 12_000)


def _training(choose):
    epochs, length = choose.choice([(1, 600), (1, 900), (3, 200), (12, 60), (40, 15)])
    step = choose.choice(["step", "state.step"])
    before, header, rows = _batches(choose, length, step)
    body = [f"output = forward({rows})", "output.sum().backward()"]
    update = ["optimizer.step()", "optimizer.zero_grad()"]
    if choose.random() < 0.3:
        update = [f"if (i + 1) % {choose.choice([2, 3, 5])} == 0:", *_indented(update)]
    body += [*update, f"{step} += 1"]
    for _ in range(choose.randint(0, 3)):
        body += _stage(choose, step, epochs * length)
    keeps = choose.random() < 0.35
    if keeps:
        body += _keeping(choose, step)
    if header.startswith("while"):
        body.append("i += 1")
    if header == "while True:":
        body += [f"if i == {length}:", "    break"]
    epoch = [*before[1:], header, *_indented(body)]
    if keeps and choose.random() < 0.5:
        epoch.append("kept.clear()")
    if choose.random() < 0.5:
        when = choose.choice(["True", "epoch % 5 == 4", f"epoch == {epochs * 2 // 3}", "epoch < 0"])
        epoch += [f"if {when}:", f"    evaluate({_rows(choose)}, {choose.randint(1, 12)})"]
    return ["step = 0", before[0], f"for epoch in range({epochs}):", *_indented(epoch)]


def _keeping(choose, step):
    tensor = f"forward({choose.choice([1, 4, 40, 700])}).detach()"
    keep = choose.choice(
        [f"kept.append({tensor})"] * 3 + [f"window.append({tensor})", f"by_step[{step}] = {tensor}"]
    )
    lines = [keep] if choose.random() < 0.5 else [f"if {step} % 7 == 0:", "    " + keep]
    if choose.random() < 0.3:
        lines += [f"if {step} % {choose.randint(20, 250)} == 0:", "    kept.clear()"]
    return lines


def _batches(choose, length, step):
    """The lines before the epochs and before each, the loop's header, and an iteration's rows."""
    lengths = [choose.randint(20, 2500) for _ in range(length)]
    if choose.random() < 0.5:
        lengths[choose.randrange(length)] = _rows(choose)
    data = f"lengths = {lengths}"
    loader = f"loader = DataLoader({lengths}, 1, collate_fn=lambda n: torch.empty(n[0], 1))"
    counted = f"for i in range({length}):"
    return choose.choice(
        [
            (["pass"], counted, "64"),
            (["pass", "i = 0"], f"while i < {length}:", "64"),
            (["pass", "i = 0"], "while True:", "64"),
            ([loader], "for i, batch in enumerate(loader):", "len(batch)"),
            ([data], "for i, rows in enumerate(lengths):", "rows"),
            ([data], counted, "lengths[i]"),
            ([data, "batches = iter(lengths)"], counted, "next(batches)"),
            (["pass"], counted, "random.randint(20, 2500)"),
            (["pass"], counted, f"200 << min({step} // 150, 4)"),
        ]
    )


def _stage(choose, step, total):
    every, at = choose.randint(11, 400), choose.randint(20, total)
    condition = choose.choice(
        [
            f"{step} % {every} == 0",
            f"due({step}, {every})",
            f"{step} == {at}",
            f"{at} <= {step} < {at + 30} and i % 4 == 1",
            f"{step} > {total}",  # These two never hold.
            f"{step} % {every} == {every}",
        ]
    )
    work = choose.choice(
        [
            f"evaluate({_rows(choose)}, {choose.randint(1, 12)})",
            f"forward({_rows(choose)}).square().mean().backward()",
            f"print({step}, output.sum().item())",
        ]
    )
    if every % 3 == 1:  # No new draw, so that the tests' fixed seeds keep their scripts.
        temporaries = [f"torch.empty({20 * every}, 16384, device='cuda')", "output.repeat(3, 1)"]
        work = temporaries[at % 2]
    return [f"if {condition}:", "    " + work]
