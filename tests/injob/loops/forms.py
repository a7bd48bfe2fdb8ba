"""Ways to write a job whose one large step comes in mid-run, at step `AT` or soon after."""

import textwrap

HEADER = """\
import bisect, calendar, collections, concurrent.futures, dataclasses, fnmatch, functools
import fractions, itertools, json, operator, os, queue, random, statistics, threading
from bisect import bisect_right
from math import floor
import numpy as np, torch
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, Dataset, TensorDataset
model = torch.nn.Linear(8, 8).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
STEPS, AT, BIG = 100_000, 70_007, 4096
EDGES, SIZES, STAGES = [AT, AT + 3], [4, BIG, 4], [(0, 4), (AT, BIG), (AT + 3, 4)]
ARRAY = np.array(EDGES)
seen, found = set(), {}
def train(rows=4):
    model(torch.empty(rows, 8, device="cuda")).sum().backward()
    optimizer.step()
    seen.add(rows)
    list(map(functools.partial(torch.empty, device="cuda"), [1] * EXTRA_REQUESTS))
def large():
    train(BIG)
def nothing():
    pass
@dataclasses.dataclass
class Stage:
    start: int
    rows: int
"""


def _each_step(body, before=""):
    return f"{before}\nfor step in range(STEPS):\n{textwrap.indent(body, '    ')}"


def _size(expression, before=""):
    return _each_step(f"train({expression})", before)


def _condition(test, before="", first=""):
    return _each_step(f"train()\n{first}\nif {test}:\n    large()", before)


_SCHEDULER = "scheduler = lr_scheduler.StepLR(optimizer, 10)"
_EDGES_ON_DEVICE = "edges = torch.tensor(EDGES, device='cuda')"
_COUNTER = "count = torch.zeros((), dtype=torch.long, device='cuda')"
_BATCH_AT = "def batch(n):\n    return torch.empty(BIG if n == AT else 4)\n"
_MILESTONES = "scheduler = lr_scheduler.MultiStepLR(optimizer, EDGES)"
_MASK = "kept = torch.arange(BIG) < 4 + BIG * (torch.tensor(step) >= AT).float()\n"
_ROWS = "rows = torch.empty(BIG, device='cuda')"
_IN_A_TENSOR = "size = 4 + (torch.tensor(step) // AT) * (BIG - 4)\n"
_RING = "ring = collections.deque([0] * AT + [1])"  # Stands for a library with a state of its own.
_COMPILED = """
def stretch(x, n):
    return x.repeat(BIG) if n == AT else x + 1
compiled = torch.compile(stretch, backend="eager")
"""

FORESEEN = {
    "in_a_range": _condition("step in range(AT, AT + 3)"),
    "in_a_list_of_names": _condition("step in [AT, AT + 1]"),
    "in_a_passing_list": _condition("due(step)", "def due(n):\n at = [AT, -1]\n return n in at"),
    "pair": _condition("(step // 1000, step % 1000) == (70, 7)"),
    "text": _condition("f'{step}'.endswith('70007')"),
    "operator": _condition("operator.mod(step + 1, AT) == 0"),
    "any": _condition("any(step == edge for edge in EDGES)"),
    "isin": _condition("np.isin(step, EDGES)"),
    "walrus": _condition("(count := count + 2) == 2 * AT", "count = 0"),
    "flag": _condition("flag", first="flag = bisect.bisect(EDGES, step) == 1"),
    "entry": _condition("table.get(step) is not None", "table = {AT: large}"),
    "true_entry": _condition("table.get(step)", "table = {AT: large}"),
    "kept_entry": _condition("entry is not None", "table = {AT: 0}", "entry = table.get(step)"),
    "match": _condition("at is not None", first="at = next((e for e in EDGES if e == step), None)"),
    "dispatch": _each_step("train()\ntable.get(step, nothing)()", "table = {AT: large}"),
    "events": _each_step(
        "train()\nfor event in table[step]:\n    event()",
        "table = collections.defaultdict(list, {AT: [large]})",
    ),
    "missing_key": _each_step(
        "train()\ntry:\n    event = table[step]\nexcept KeyError:\n    continue\nevent()",
        "table = {AT: large}",
    ),
    "count": _size("SIZES[sum(step >= edge for edge in EDGES)]"),
    "bisect": _size("SIZES[bisect_right(EDGES, step)]"),
    "searchsorted": _size("SIZES[np.searchsorted(ARRAY, step)]"),
    "mask": _size("SIZES[(step >= ARRAY).sum()]"),
    "where": _size("SIZES[np.where(step >= starts)[0][-1]]", "starts = np.array([0, *EDGES])"),
    "interp": _size("int(np.interp(step, [AT - 1, AT, AT + 1], SIZES))"),
    "imported": _size("4 + (BIG - 4) * floor(1 / (1 + abs(step - AT)))"),
    "first": _size("next(rows for start, rows in reversed(STAGES) if step >= start)"),
    "last": _size("[rows for start, rows in STAGES if step >= start][-1]"),
    "records": _size(
        "[s.rows for s in stages if s.start <= step][-1]", "stages = [Stage(*s) for s in STAGES]"
    ),
    "dict_display": _size("{AT: BIG}.get(step, 4)"),
    "table_loop": _each_step(
        "for start, size in STAGES:\n    if step >= start:\n        rows = size\ntrain(rows)"
    ),
    "key_function": _size("max(STAGES, key=lambda s: s[0] if s[0] <= step else -1)[1]"),
    "array": _size("table[step]", "table = np.full(STEPS, 4)\ntable[AT] = BIG"),
    "choices": _size("random.choices([4, BIG], weights=[4999, 1])[0]"),
    "choice_by_weight": _size("np.random.choice([4, BIG], p=[0.999, 0.001])"),
    "choice_of_data": _size(
        "len(random.choice(data))", "data = [torch.empty(4)] * 999 + [torch.empty(BIG)]"
    ),
    "multinomial": _size(
        "SIZES[torch.multinomial(weights, 1).item()]", "weights = torch.tensor([999.0, 1])"
    ),
    "chain": _condition("0 < step - AT < 3"),
    "chain_that_stops_early": _size("BIG if AT <= step + 1 < AT + 3 else 4"),
    "negated_argument": _each_step(
        "go(big=not (step + 1) % AT)", "def go(big):\n    train(BIG if big else 4)"
    ),
    "popped_event": _each_step("train()\ntable.pop(step, nothing)()", "table = {AT: large}"),
    "list_of_modules": _size(
        "heads[step // 50_000 + step // AT].rows",
        "heads = torch.nn.ModuleList(torch.nn.Identity() for _ in range(3))\n"
        "heads[0].rows, heads[1].rows, heads[2].rows = 4, BIG, 4",
    ),
    "last_milestone": _condition("step == max(EDGES)"),
    "entry_of_an_array": _condition("step == ARRAY[0]"),
    "subclass_of_int": _condition("step == at", "class Setting(int): pass\nat = Setting(AT)"),
    "comparison_as_a_factor": _size("4 + (step == AT) * (BIG - 4)"),
    "repeated_list": _size("len([model] * (1 + step // AT * (BIG - 1)))"),
    "slice_on_the_device": _size("len(rows[: 4 + step // AT * BIG])", _ROWS),
    "table_with_columns": _size(
        "table[step // 10_000, 0]", "table = np.full((10, 2), 4)\ntable[7, 0] = BIG"
    ),
    "context": _each_step(
        "with torch.set_grad_enabled(step == AT):\n    learns = torch.is_grad_enabled()\n"
        "train()\nseen.add(learns * BIG)"
    ),
    "guard": _each_step("train()\nmatch model:\n    case _ if step == AT:\n        large()"),
    "default": _each_step("def go(rows=BIG if step == AT else 4):\n    train(rows)\ngo()"),
    "length_of_a_comprehension": _each_step(
        "views = [model.bias.neg() for _ in range(BIG if step == AT else 1)]\ntrain(len(views))"
    ),
    "events_in_a_comprehension": _each_step(
        "train()\n[event() for at, event in events if at == step]", "events = [(AT, large)]"
    ),
    "events_now_and_then": _each_step(
        "train()\nif step % 10_001 == 0:\n    [event() for at, event in events if at == step]",
        "events = [(AT, large)]",
    ),
    "lambda_in_a_table": _each_step(
        "train()\nhooks['end'](step)", "hooks = dict(end=lambda n: large() if n == AT else None)"
    ),
    "counter_in_a_hook": """
calls = [0]
def hook(gradient):
    calls[0] += 1
    if calls[0] == AT:
        seen.add(BIG)
handle = model.weight.register_hook(hook)
for step in range(STEPS):
    train()
handle.remove()
""",
    "step_in_backward": """
class Late(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 1)
    @staticmethod
    def backward(context, gradient):
        seen.add(BIG if state["step"] == AT else 4)
        return gradient
state = {}
for step in range(STEPS):
    state["step"] = step
    Late.apply(model.weight).sum().backward()
    train()
""",
    "sweep": """
for width, depth in itertools.product(range(20), range(20)):
    for step in range(100):
        train(BIG if (width, depth) == (13, 7) else 4)
""",
    "shards": """
shards = [[(torch.empty(4), 0)] * 50 for _ in range(100)]
shards[70] = [(torch.empty(4), 0)] * 49 + [(torch.empty(BIG), 0)]
for shard in shards:
    for data, _ in shard:
        train(len(data))
""",
    "a_loader_for_each_epoch": """
class Rows(Dataset):
    def __init__(self, make):
        self.make = make
    def __len__(self):
        return 20
    def __getitem__(self, index):
        return self.make()
small, big = (DataLoader(Rows(functools.partial(torch.empty, n)), None) for n in (4, BIG))
loaders = [small] * 700 + [big] + [small] * 299
for epoch in range(1000):
    for data in loaders[epoch]:
        train(len(data))
""",
}

UNFORESEEABLE = {
    "step_through_a_library": _size("4 + int(statistics.NormalDist(AT, 1).pdf(step) * BIG)"),
    "choice_by_a_library": _size("BIG if statistics.NormalDist(AT, 1).pdf(step) > 0.1 else 4"),
    "counter_by_key": _condition(
        "counts[key] == AT", "counts, key = collections.Counter(), 'a'", "counts[key] += 1"
    ),
    "learning_rate": _condition(
        "0.005 < optimizer.param_groups[0]['lr'] < 0.02",
        _MILESTONES,
        "scheduler.step()",
    ),
    "cached": _size(
        "rows(step // 10_000)", "@functools.cache\ndef rows(n):\n    return BIG if n == 7 else 4"
    ),
    "argument_from_a_library": _each_step(
        "loss = go(calendar.leapdays(AT, step) == 0)", "def go(big):\n    train(BIG if big else 4)"
    ),
    "rising_size_from_a_library": _each_step(
        "size = size_at(step)\ntrain()\ntorch.empty(size, dtype=torch.int8, device='cuda')",
        "size_at = [BIG if n == AT else min(n + 1, 300) for n in range(STEPS)].__getitem__",
    ),
    "list_to_a_library": _size("BIG if statistics.median([step, AT - 1, AT + 1]) == AT else 4"),
    "text_to_a_library": _size("BIG if fnmatch.fnmatch(f'{step}', '70007') else 4"),
    "stored_list": _each_step("pair = [step, 1]\ntrain(BIG if sum(pair) == AT else 4)"),
    "stored_key": _each_step("key = f'at_{step}'\ntrain({'at_70007': BIG}.get(key, 4))"),
    "named_attribute": _size("getattr(plan, f'at_{step}', 4)", "class plan: at_70007 = BIG"),
    "stored_mask": _each_step("mask = step >= ARRAY\ntrain(SIZES[mask.sum()])"),
    "mask_in_a_comprehension": _each_step(
        "mask = step >= ARRAY\ntrain(SIZES[sum(1 for past in mask if past)])"
    ),
    "chain_of_arrays": _each_step(
        "signs = np.sign((ARRAY - step).astype(float))\ntrain(SIZES[np.sum(signs <= 0)])"
    ),
    "selection": _size("SIZES[len(ARRAY[ARRAY <= step])]"),
    "selection_by_a_stored_mask": _each_step(
        "kept = torch.arange(BIG) < 4 + (torch.tensor(step) == AT) * BIG\ntrain(len(rows[kept]))",
        "rows = torch.empty(BIG, 8)",
    ),
    "bucketize": _size("SIZES[torch.bucketize(torch.tensor(step), torch.tensor(EDGES)).item()]"),
    "tensor_as_index": _size("SIZES[(step >= edges).sum()]", _EDGES_ON_DEVICE),
    "tensor_to_a_function": _size(
        "rows(torch.tensor([step], device='cuda'))",
        f"{_EDGES_ON_DEVICE}\ndef rows(t):\n    return SIZES[(t >= edges).long().sum().item()]",
    ),
    "tested_tensor": _each_step("share = torch.tensor(step / AT)\ntrain(BIG if share == 1 else 4)"),
    "table_on_the_device": _size(
        "table[step].item()", "table = torch.full((STEPS,), 4, device='cuda')\ntable[AT] = BIG"
    ),
    "counter_in_a_tensor": _each_step("count.add_(1)\ntrain(BIG if count == AT else 4)", _COUNTER),
    "schedulers_counter": _each_step(
        "train(SIZES[bisect.bisect(EDGES, scheduler.last_epoch)])\nscheduler.step()", _SCHEDULER
    ),
    "schedulers_counter_now_and_then": _each_step(
        "if step % 7 == 0:\n    rows = BIG if scheduler.last_epoch == AT else 4\n"
        "train(rows)\nscheduler.step()",
        _SCHEDULER,
    ),
    "step_to_compiled_code": _each_step("compiled(model.bias, step)\ntrain()", _COMPILED),
    "mask_of_columns": _each_step(_MASK + "train(len(rows[None][:, kept][0]))", _ROWS),
    "mask_of_a_result": _each_step(_MASK + "train(len(rows.clone()[kept]))", _ROWS),
    "nonzero": _each_step(_MASK + "train(len(kept.nonzero()))"),
    "tensor_as_size": _each_step(_IN_A_TENSOR + "train(len(torch.empty(size)))"),
    "tensor_as_padding": _each_step(
        _IN_A_TENSOR + "train(len(torch.nn.functional.pad(model.bias, (0, size))))"
    ),
    "step_altered_in_a_tensor": _each_step(
        "t = torch.tensor(step)\nsize = (t * (t != AT)).item()\ntrain(4 if size == step else BIG)"
    ),
    "list_repeated_by_name": _size("len(one * (1 + step // AT * (BIG - 1)))", "one = [model]"),
    "end_of_stored_text": _each_step("key = f'{step}'\ntrain(4 + BIG * key.endswith('70007'))"),
    "entry_of_a_result": _size(
        "sizes()[step]", "table = [4] * AT + [BIG] * STEPS\ndef sizes():\n    return table"
    ),
    "size_by_the_rate": _each_step(
        "rows = 4\nif scheduler.get_last_lr()[0] < 0.02:\n"
        "    rows = BIG\ntrain(rows)\nscheduler.step()",
        _MILESTONES,
    ),
    "size_from_a_scheduler": _each_step(
        "train(state['rows'])\nscheduler.step()",
        "def factor(n):\n    state['rows'] = BIG if n == AT else 4\n    return 1\n"
        "state = {}\nscheduler = lr_scheduler.LambdaLR(optimizer, factor)",
    ),
    "size_by_a_librarys_state": _each_step(
        "ring.rotate(-1)\ntrain(BIG if ring.__getitem__(0) else 4)", _RING
    ),
    "call_by_a_librarys_state": _each_step(
        "train()\nring.rotate(-1)\nring.__getitem__(0) and large()", _RING
    ),
    "batch_from_a_library": _size(
        "len(library['batch'](step))",
        f"library = dict(torch=torch, AT=AT, BIG=BIG)\nexec({_BATCH_AT!r}, library)",
    ),
    "comparison_with_an_object": _condition("step == at", "at = fractions.Fraction(AT)"),
    "attribute_in_compiled_code": """
class Late(torch.nn.Module):
    def forward(self, x):
        return x.repeat(BIG) if self.epoch == AT else x + 1
late = Late()
compiled = torch.compile(late, backend="eager")
for step in range(STEPS):
    late.epoch = step
    compiled(model.bias)
    train()
""",
    "popped_size": _size("sizes.pop()", "sizes = [4] * AT + [BIG] + [4] * STEPS"),
    "popped_batch": _size(
        "len(batches.pop())", _BATCH_AT + "batches = [batch(0)] * AT + [batch(AT)] * STEPS"
    ),
    "batch_from_a_pool": _size(
        "len(pool.submit(batch, step).result())",
        _BATCH_AT + "pool = concurrent.futures.ThreadPoolExecutor(1)",
    ),
    "batch_from_a_thread": _size(
        "len(ready.get())",
        _BATCH_AT + "ready = queue.Queue(2)\n"
        "def fill():\n    for n in range(STEPS):\n        ready.put(batch(n))\n"
        "threading.Thread(target=fill, daemon=True).start()",
    ),
    "long_table_loop": _each_step(
        "for start, size in stages:\n    if step >= start:\n        rows = size\ntrain(rows)",
        "stages = [(0, 4)] * 40 + STAGES",
    ),
    "a_file_for_each_step": _size(
        "len(np.load(f'{step % 5000}.npy'))",
        "for n in range(5000):\n    np.save(f'{n}.npy', np.empty(BIG if n == 4900 else 4))",
    ),
    "data_that_knows_its_epoch": """
class Rows(Dataset):
    def set_epoch(self, epoch):
        self.epoch = epoch
    def __len__(self):
        return 20
    def __getitem__(self, index):
        return torch.empty(BIG if self.epoch == AT else 4)
data = Rows()
for epoch in range(STEPS):
    data.set_epoch(epoch)
    for batch in DataLoader(data, None):
        train(len(batch))
""",
}


def _beside_a_step(body, before=""):
    return _each_step(f"train()\n{body}", before)


# Code that is like the above, but has no bearing on any size.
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
        _SCHEDULER,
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
        "count += 1\nn = count.item()\ndecay = min(0.999, (1 + n) / (10 + n))", _COUNTER
    ),
    "size_of_a_checkpoint": _beside_a_step(
        "if step % 1000 == 0:\n    torch.save(step, path := f'at_{step}.pt')\n"
        "    kilobytes = os.path.getsize(path) // 1024"
    ),
    "skip_connections": _beside_a_step(
        "skips = []\nskips.append(model.bias + 1)\nmerged = model.bias + skips.pop()"
    ),
    "stop_at_a_low_rate": _beside_a_step(
        "scheduler.step()\nif optimizer.param_groups[0]['lr'] < 1e-9:\n    break", _MILESTONES
    ),
    "rate_by_a_lambda": _beside_a_step(
        "scheduler.step()",
        "scheduler = lr_scheduler.LambdaLR(optimizer, lambda n: n / 2000 if n < 2000 else 1.0)",
    ),
    "stages_that_are_off": _condition("step == at or step == -ARRAY[0]", "at = None"),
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
        _ROWS,
    ),
    "indices_of_samples": """
loader = DataLoader(TensorDataset(torch.arange(4000)), 4)
for epoch in range(100):
    for (indices,) in loader:
        train()
        hits = (indices == 3).sum().item() + max(indices.tolist())
""",
}


def script(forms, extra_requests=0):
    """Runs each form in a function of its name, and prints which of them made the large step.
    A loop in doubt is skipped sooner if each step makes many requests for memory."""
    parts = [
        f"def {name}_():\n{textwrap.indent(form, '    ')}\n"
        f"seen.clear()\n{name}_()\nfound[{name!r}] = BIG in seen\n"
        for name, form in forms.items()
    ]
    first = f"EXTRA_REQUESTS = {extra_requests}\n"
    return "".join([first, HEADER, *parts, "print(json.dumps(found))\n"])
