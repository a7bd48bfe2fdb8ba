"""Code that is like the other forms, but has no bearing on any size."""

from .parts import COUNTER, MILESTONES, ROWS, SCHEDULER, condition, each_step


def _beside_a_step(body, before=""):
    return each_step(f"train()\n{body}", before)


HARMLESS = {
    "rate_by_a_function": _beside_a_step(
        "scheduler.step()",
        "def factor(n):\n    if n < 2000:\n        return n / max(1, 2000)\n"
        "    drops = n // 30_000\n    return 0.1**drops\n"
        "scheduler = lr_scheduler.LambdaLR(optimizer, factor)",
    ),
    "own_scheduler": """
class WarmUp(lr_scheduler.LRScheduler):
    def get_lr(self):
        if self.last_epoch < AT:
            return [rate * self.last_epoch / AT for rate in self.base_lrs]
        return [rate * 0.1 ** bisect_right(EDGES, self.last_epoch) for rate in self.base_lrs]
scheduler = WarmUp(optimizer)
for step in range(STEPS):
    train()
    scheduler.step()
""",
    "logged_counter": _beside_a_step(
        "scheduler.step()\ndone = scheduler.last_epoch + 1\nif done % 100 == 0:\n    str(done)",
        SCHEDULER,
    ),
    "best_mean": _beside_a_step(
        "total += model.bias.detach().sum().cpu() + random.random()\n"
        "mean = (total / (step + 1)).item()\nif mean < best:\n    best = mean",
        "total, best = torch.zeros(()), -1e9",
    ),
    "counted_tokens": _beside_a_step(
        "ids = torch.randint(0, 9, (4, random.randint(4, 16)))\ntokens += (ids != 0).sum().item()",
        "tokens = 0",
    ),
    "noise_schedule": _beside_a_step(
        "t = torch.full((4,), step % 1000, device='cuda')\n"
        "line = json.dumps({'step': step, 'level': levels[t].sqrt().mean().item()})",
        "levels = torch.linspace(0, 1, 1000, device='cuda')",
    ),
    "step_read_back": _beside_a_step(
        "n = torch.tensor([step], device='cuda').item()\nif n % 500 == 0:\n    later = n + 1"
    ),
    "average_of_weights": _beside_a_step(
        "count += 1\nn = count.item()\ndecay = min(0.999, (1 + n) / (10 + n))", COUNTER
    ),
    "size_of_a_checkpoint": _beside_a_step(
        "if step % 1000 == 0:\n    torch.save(step, path := f'at_{step}.pt')\n"
        "    kilobytes = os.path.getsize(path) // 1024"
    ),
    "skip_connections": _beside_a_step(
        "skips = []\nskips.append(model.bias + 1)\nmerged = model.bias + skips.pop()"
    ),
    "stop_at_a_low_rate": _beside_a_step(
        "scheduler.step()\nif optimizer.param_groups[0]['lr'] < 1e-9:\n    break", MILESTONES
    ),
    "rate_by_a_lambda": _beside_a_step(
        "scheduler.step()",
        "scheduler = lr_scheduler.LambdaLR(optimizer, lambda n: n / 2000 if n < 2000 else 1.0)",
    ),
    "stages_that_are_off": condition("step == at or step == -ARRAY[0]", "at = None"),
    "context_of_a_sample": """
for step in range(1, 20_000):
    train()
    if step % 25 == 0:
        tokens = torch.empty(1, 8, device="cuda")
        for _ in range(16):
            context = tokens if tokens.size(0) <= 64 else tokens[-64:]
            tokens = torch.cat([tokens, model(context)[-1:].detach()])
""",
    "meters_for_each_epoch": """
class Meter:
    def __init__(self):
        self.count = 0
    def update(self):
        self.count += 1
for epoch in range(1000):
    meters = collections.defaultdict(Meter)
    for batch in range(20):
        train()
        meters["loss"].update()
    totals = torch.tensor([meters["loss"].count], dtype=torch.float64).tolist()
    count = int(totals[0])
""",
    "mask_as_a_factor": _beside_a_step(
        "t = torch.full((4,), step, device='cuda')\nnoise = model.bias[:4] * (t != 0).float()"
    ),
    "comprehensions_over_data": _beside_a_step(
        "scores = np.random.rand(40).tolist()\nkept = [model for s in scores if s > limit]\n"
        "scores.sort(key=lambda s: s if s < limit else 0)",
        "limit = 0.5",
    ),
    "windows_of_data": _beside_a_step(
        "at = step % 50 * 4\nbatch = rows[at : min(at + 4, len(rows))]\nlast = batch[None][:, -1]",
        ROWS,
    ),
    "indices_of_samples": """
loader = DataLoader(TensorDataset(torch.arange(4000)), 4)
for epoch in range(100):
    for (indices,) in loader:
        train()
        hits = (indices == 3).sum().item() + max(indices.tolist())
""",
    "constants_like_an_epoch": _beside_a_step(
        "epoch = step // 50_000\nids = np.random.randint(0, 3, 40).tolist()\n"
        "kept = [ids[i] for i in range(40) if ids[i] != padding]",
        "padding = 0",
    ),
    "means_of_many_meters": _beside_a_step(
        "means = {name: total / (step + 1) for name, total in totals.items()}",
        "totals = {f'class_{n}': float(n) for n in range(300)}",
    ),
    "one_question_for_each_layer": _beside_a_step("due = [step % 20_000 == 0 for _ in range(300)]"),
}
