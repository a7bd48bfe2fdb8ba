"""Forms whose large step memfit cannot find, so that the fit must be incomplete."""

from .parts import COUNTER, MILESTONES, ROWS, SCHEDULER, condition, each_step, events, size

_EDGES_ON_DEVICE = "edges = torch.tensor(EDGES, device='cuda')"
_BATCH_AT = "def batch(n):\n    return torch.empty(BIG if n == AT else 4)\n"
_MASK = "kept = torch.arange(BIG) < 4 + BIG * (torch.tensor(step) >= AT).float()\n"
_IN_A_TENSOR = "size = 4 + (torch.tensor(step) // AT) * (BIG - 4)\n"
_RING = "ring = collections.deque([0] * AT + [1])"  # Stands for a library with a state of its own.
_COMPILED = """
def stretch(x, n):
    return x.repeat(BIG) if n == AT else x + 1
compiled = torch.compile(stretch, backend="eager")
"""


UNFORESEEABLE = {
    "step_through_a_library": size("4 + int(statistics.NormalDist(AT, 1).pdf(step) * BIG)"),
    "choice_by_a_library": size("BIG if statistics.NormalDist(AT, 1).pdf(step) > 0.1 else 4"),
    "counter_by_key": condition(
        "counts[key] == AT", "counts, key = collections.Counter(), 'a'", "counts[key] += 1"
    ),
    "learning_rate": condition(
        "0.005 < optimizer.param_groups[0]['lr'] < 0.02",
        MILESTONES,
        "scheduler.step()",
    ),
    "cached": size(
        "rows(step // 10_000)", "@functools.cache\ndef rows(n):\n    return BIG if n == 7 else 4"
    ),
    "argument_from_a_library": each_step(
        "loss = go(calendar.leapdays(AT, step) == 0)", "def go(big):\n    train(BIG if big else 4)"
    ),
    "rising_size_from_a_library": each_step(
        "size = size_at(step)\ntrain()\ntorch.empty(size, dtype=torch.int8, device='cuda')",
        "size_at = [BIG if n == AT else min(n + 1, 300) for n in range(STEPS)].__getitem__",
    ),
    "list_to_a_library": size("BIG if statistics.median([step, AT - 1, AT + 1]) == AT else 4"),
    "text_to_a_library": size("BIG if fnmatch.fnmatch(f'{step}', '70007') else 4"),
    "stored_list": each_step("pair = [step, 1]\ntrain(BIG if sum(pair) == AT else 4)"),
    "stored_key": each_step("key = f'at_{step}'\ntrain({'at_70007': BIG}.get(key, 4))"),
    "named_attribute": size("getattr(plan, f'at_{step}', 4)", "class plan: at_70007 = BIG"),
    "stored_mask": each_step("mask = step >= ARRAY\ntrain(SIZES[mask.sum()])"),
    "mask_in_a_comprehension": each_step(
        "mask = step >= ARRAY\ntrain(SIZES[sum(1 for past in mask if past)])"
    ),
    "chain_of_arrays": each_step(
        "signs = np.sign((ARRAY - step).astype(float))\ntrain(SIZES[np.sum(signs <= 0)])"
    ),
    "selection": size("SIZES[len(ARRAY[ARRAY <= step])]"),
    "selection_by_a_stored_mask": each_step(
        "kept = torch.arange(BIG) < 4 + (torch.tensor(step) == AT) * BIG\ntrain(len(rows[kept]))",
        "rows = torch.empty(BIG, 8)",
    ),
    "bucketize": size("SIZES[torch.bucketize(torch.tensor(step), torch.tensor(EDGES)).item()]"),
    "tensor_as_index": size("SIZES[(step >= edges).sum()]", _EDGES_ON_DEVICE),
    "tensor_to_a_function": size(
        "rows(torch.tensor([step], device='cuda'))",
        f"{_EDGES_ON_DEVICE}\ndef rows(t):\n    return SIZES[(t >= edges).long().sum().item()]",
    ),
    "tested_tensor": each_step("share = torch.tensor(step / AT)\ntrain(BIG if share == 1 else 4)"),
    "table_on_the_device": size(
        "table[step].item()", "table = torch.full((STEPS,), 4, device='cuda')\ntable[AT] = BIG"
    ),
    "counter_in_a_tensor": each_step("count.add_(1)\ntrain(BIG if count == AT else 4)", COUNTER),
    "schedulers_counter": each_step(
        "train(SIZES[bisect.bisect(EDGES, scheduler.last_epoch)])\nscheduler.step()", SCHEDULER
    ),
    "schedulers_counter_now_and_then": each_step(
        "if step % 7 == 0:\n    rows = BIG if scheduler.last_epoch == AT else 4\n"
        "train(rows)\nscheduler.step()",
        SCHEDULER,
    ),
    "step_to_compiled_code": each_step("compiled(model.bias, step)\ntrain()", _COMPILED),
    "mask_of_columns": each_step(_MASK + "train(len(rows[None][:, kept][0]))", ROWS),
    "mask_of_a_result": each_step(_MASK + "train(len(rows.clone()[kept]))", ROWS),
    "nonzero": each_step(_MASK + "train(len(kept.nonzero()))"),
    "tensor_as_size": each_step(_IN_A_TENSOR + "train(len(torch.empty(size)))"),
    "tensor_as_padding": each_step(
        _IN_A_TENSOR + "train(len(torch.nn.functional.pad(model.bias, (0, size))))"
    ),
    "step_altered_in_a_tensor": each_step(
        "t = torch.tensor(step)\nsize = (t * (t != AT)).item()\ntrain(4 if size == step else BIG)"
    ),
    "list_repeated_by_name": size("len(one * (1 + step // AT * (BIG - 1)))", "one = [model]"),
    "end_of_stored_text": each_step("key = f'{step}'\ntrain(4 + BIG * key.endswith('70007'))"),
    "entry_of_a_result": size(
        "sizes()[step]", "table = [4] * AT + [BIG] * STEPS\ndef sizes():\n    return table"
    ),
    "size_by_the_rate": each_step(
        "rows = 4\nif scheduler.get_last_lr()[0] < 0.02:\n"
        "    rows = BIG\ntrain(rows)\nscheduler.step()",
        MILESTONES,
    ),
    "size_from_a_scheduler": each_step(
        "train(state['rows'])\nscheduler.step()",
        "def factor(n):\n    state['rows'] = BIG if n == AT else 4\n    return 1\n"
        "state = {}\nscheduler = lr_scheduler.LambdaLR(optimizer, factor)",
    ),
    "size_by_a_librarys_state": each_step(
        "ring.rotate(-1)\ntrain(BIG if ring.__getitem__(0) else 4)", _RING
    ),
    "call_by_a_librarys_state": each_step(
        "train()\nring.rotate(-1)\nring.__getitem__(0) and large()", _RING
    ),
    "batch_from_a_library": size(
        "len(library['batch'](step))",
        f"library = dict(torch=torch, AT=AT, BIG=BIG)\nexec({_BATCH_AT!r}, library)",
    ),
    "comparison_with_an_object": condition("step == at", "at = fractions.Fraction(AT)"),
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
    "popped_size": size("sizes.pop()", "sizes = [4] * AT + [BIG] + [4] * STEPS"),
    "popped_batch": size(
        "len(batches.pop())", _BATCH_AT + "batches = [batch(0)] * AT + [batch(AT)] * STEPS"
    ),
    "batch_from_a_pool": size(
        "len(pool.submit(batch, step).result())",
        _BATCH_AT + "pool = concurrent.futures.ThreadPoolExecutor(1)",
    ),
    "batch_from_a_thread": size(
        "len(ready.get())",
        _BATCH_AT + "ready = queue.Queue(2)\n"
        "def fill():\n    for n in range(STEPS):\n        ready.put(batch(n))\n"
        "threading.Thread(target=fill, daemon=True).start()",
    ),
    "long_table_loop": each_step(
        "for start, size in stages:\n    if step >= start:\n        rows = size\ntrain(rows)",
        "stages = [(0, 4)] * 40 + STAGES",
    ),
    "a_file_for_each_step": size(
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
    "inner_loop_left_by_the_rate": each_step(
        "scheduler.step()\nfor rows in (BIG, 4):\n"
        "    if 0.005 < optimizer.param_groups[0]['lr'] < 0.02:\n        break\ntrain(rows)",
        MILESTONES,
    ),
    "batch_from_a_seed": size(
        "len(library['batch'](seed=step))",
        "library = dict(torch=torch, AT=AT, BIG=BIG)\n"
        "exec('def batch(seed): return torch.empty(BIG if seed == AT else 4)', library)",
    ),
    "share_of_an_object": each_step(
        "share, rows = float(step / at), 4\nif 1 <= share < 1.0001:\n    rows = BIG\ntrain(rows)",
        "at = fractions.Fraction(AT)",
    ),
    "too_many_events": events(
        "at == step", "[(-n, nothing) for n in range(1, 300)] + [(AT, large)]"
    ),
    "events_by_a_library": events("fnmatch.fnmatch(str(step), at)", "[('70007', large)]"),
    "events_by_shares": each_step(
        "train()\n[large() for share in [step / at for at in ends] if 1 <= share < 1.0001]",
        "ends = [10**9 + n for n in range(20)] + [AT]",
    ),
    "events_beside_a_constant_one": events(
        "at is None or fnmatch.fnmatch(str(step), at)", "[(None, nothing), ('70007', large)]"
    ),
    "object_as_default": size(
        "table.get(step, default).rows", "table, default = {AT: Stage(0, BIG)}, Stage(0, 4)"
    ),
    "events_by_a_librarys_state": events(
        "ring.__getitem__(0)", first="ring.rotate(-1)", before=_RING
    ),
    "events_by_a_tensor": events("at == now", first="now = torch.tensor(step)"),
    "events_by_the_rate": events(
        "at < rate < 2 * at",
        "[(0.007, large)]",
        "scheduler.step()\nrate = optimizer.param_groups[0]['lr']",
        MILESTONES,
    ),
}
