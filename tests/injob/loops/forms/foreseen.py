"""Forms whose large step memfit finds."""

from .parts import ROWS, condition, each_step, events, size

_MANY_EVENTS = "[(-n, nothing) for n in range(1, 70)] + [(AT, large)]"
_COUNTDOWN = "(STEPS - 1 - step) // 10_000"

FORESEEN = {
    "in_a_range": condition("step in range(AT, AT + 3)"),
    "in_a_list_of_names": condition("step in [AT, AT + 1]"),
    "in_a_passing_list": condition("due(step)", "def due(n):\n at = [AT, -1]\n return n in at"),
    "pair": condition("(step // 1000, step % 1000) == (70, 7)"),
    "text": condition("f'{step}'.endswith('70007')"),
    "operator": condition("operator.mod(step + 1, AT) == 0"),
    "any": condition("any(step == edge for edge in EDGES)"),
    "isin": condition("np.isin(step, EDGES)"),
    "walrus": condition("(count := count + 2) == 2 * AT", "count = 0"),
    "flag": condition("flag", first="flag = bisect.bisect(EDGES, step) == 1"),
    "entry": condition("table.get(step) is not None", "table = {AT: large}"),
    "true_entry": condition("table.get(step)", "table = {AT: large}"),
    "kept_entry": condition("entry is not None", "table = {AT: 0}", "entry = table.get(step)"),
    "match": condition("at is not None", first="at = next((e for e in EDGES if e == step), None)"),
    "dispatch": each_step("train()\ntable.get(step, nothing)()", "table = {AT: large}"),
    "events": each_step(
        "train()\nfor event in table[step]:\n    event()",
        "table = collections.defaultdict(list, {AT: [large]})",
    ),
    "missing_key": each_step(
        "train()\ntry:\n    event = table[step]\nexcept KeyError:\n    continue\nevent()",
        "table = {AT: large}",
    ),
    "count": size("SIZES[sum(step >= edge for edge in EDGES)]"),
    "bisect": size("SIZES[bisect_right(EDGES, step)]"),
    "searchsorted": size("SIZES[np.searchsorted(ARRAY, step)]"),
    "mask": size("SIZES[(step >= ARRAY).sum()]"),
    "where": size("SIZES[np.where(step >= starts)[0][-1]]", "starts = np.array([0, *EDGES])"),
    "interp": size("int(np.interp(step, [AT - 1, AT, AT + 1], SIZES))"),
    "imported": size("4 + (BIG - 4) * floor(1 / (1 + abs(step - AT)))"),
    "first": size("next(rows for start, rows in reversed(STAGES) if step >= start)"),
    "last": size("[rows for start, rows in STAGES if step >= start][-1]"),
    "records": size(
        "[s.rows for s in stages if s.start <= step][-1]", "stages = [Stage(*s) for s in STAGES]"
    ),
    "dict_display": size("{AT: BIG}.get(step, 4)"),
    "table_loop": each_step(
        "for start, size in STAGES:\n    if step >= start:\n        rows = size\ntrain(rows)"
    ),
    "key_function": size("max(STAGES, key=lambda s: s[0] if s[0] <= step else -1)[1]"),
    "array": size("table[step]", "table = np.full(STEPS, 4)\ntable[AT] = BIG"),
    "choices": size("random.choices([4, BIG], weights=[4999, 1])[0]"),
    "choice_by_weight": size("np.random.choice([4, BIG], p=[0.999, 0.001])"),
    "choice_of_data": size(
        "len(random.choice(data))", "data = [torch.empty(4)] * 999 + [torch.empty(BIG)]"
    ),
    "multinomial": size(
        "SIZES[torch.multinomial(weights, 1).item()]", "weights = torch.tensor([999.0, 1])"
    ),
    "chain": condition("0 < step - AT < 3"),
    "chain_that_stops_early": size("BIG if AT <= step + 1 < AT + 3 else 4"),
    "negated_argument": each_step(
        "go(big=not (step + 1) % AT)", "def go(big):\n    train(BIG if big else 4)"
    ),
    "popped_event": each_step("train()\ntable.pop(step, nothing)()", "table = {AT: large}"),
    "list_of_modules": size(
        "heads[step // 50_000 + step // AT].rows",
        "heads = torch.nn.ModuleList(torch.nn.Identity() for _ in range(3))\n"
        "heads[0].rows, heads[1].rows, heads[2].rows = 4, BIG, 4",
    ),
    "last_milestone": condition("step == max(EDGES)"),
    "entry_of_an_array": condition("step == ARRAY[0]"),
    "subclass_of_int": condition("step == at", "class Setting(int): pass\nat = Setting(AT)"),
    "comparison_as_a_factor": size("4 + (step == AT) * (BIG - 4)"),
    "repeated_list": size("len([model] * (1 + step // AT * (BIG - 1)))"),
    "slice_on_the_device": size("len(rows[: 4 + step // AT * BIG])", ROWS),
    "table_with_columns": size(
        "table[step // 10_000, 0]", "table = np.full((10, 2), 4)\ntable[7, 0] = BIG"
    ),
    "context": each_step(
        "with torch.set_grad_enabled(step == AT):\n    learns = torch.is_grad_enabled()\n"
        "train()\nseen.add(learns * BIG)"
    ),
    "guard": each_step("train()\nmatch model:\n    case _ if step == AT:\n        large()"),
    "default": each_step("def go(rows=BIG if step == AT else 4):\n    train(rows)\ngo()"),
    "length_of_a_comprehension": each_step(
        "views = [model.bias.neg() for _ in range(BIG if step == AT else 1)]\ntrain(len(views))"
    ),
    "events_in_a_comprehension": each_step(
        "train()\n[event() for at, event in events if at == step]", "events = [(AT, large)]"
    ),
    "events_now_and_then": each_step(
        "train()\nif step % 10_001 == 0:\n    [event() for at, event in events if at == step]",
        "events = [(AT, large)]",
    ),
    "lambda_in_a_table": each_step(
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
    "many_events": events("at == step", _MANY_EVENTS),
    "many_events_by_a_function": events(
        "due(at)", _MANY_EVENTS, before="due = lambda n: n == step"
    ),
    "events_by_a_share": events("at <= share < at + 1e-4", "[(1.0, large)]", "share = step / AT"),
    "events_by_a_sum": events("at <= t < at + 2e-5", "[(0.7, large)]", "t += 1e-5", "t = 0.0"),
    "events_by_a_call": events("at == now()", before="now = lambda: step"),
    "events_in_a_range": events("step in range(at, at + 2)"),
    "events_by_a_countdown": events("at == left", "[(2, large)]", f"left = {_COUNTDOWN}"),
    "events_by_a_cycle": events(
        "at == phase and epoch == 7", "[(9, large)]", "epoch, phase = divmod(step, 10_000)"
    ),
    "items_that_count": each_step(
        "train()\ntimers[1].start += 1\n[large() for t in timers if t.start == t.rows]",
        "timers = [Stage(0, -1), Stage(0, AT)]",
    ),
    "filtered_events": each_step(
        "train()\nfor _, event in filter(lambda e: e[0] == step, events):\n    event()",
        "events = [(AT, large)]",
    ),
    "generated_events": each_step(
        "train()\nfor event in due(step):\n    event()",
        "def due(n):\n    yield nothing\n    if n == AT:\n        yield large",
    ),
    "lambda_in_a_condition": condition("any(map(lambda edge: edge == step, EDGES))"),
    "late_layer": each_step(
        "net(step)\ntrain()",
        "class Net(torch.nn.Module):\n    def forward(self, n):\n        for i in range(100):\n"
        "            if n == (AT if i == 90 else -i):\n                seen.add(BIG)\n"
        "net = Net()",
    ),
    "slice_of_modules": size(
        "BIG if len(layers[step - AT : step - AT + 1]) and step > 9 else 4",
        "layers = torch.nn.ModuleList([torch.nn.ReLU()])",
    ),
    "module_by_a_countdown": each_step(
        f"left = {_COUNTDOWN}\ntrain(heads[left].rows)",
        "heads = torch.nn.ModuleList(torch.nn.Identity() for _ in range(10))\n"
        "for n, head in enumerate(heads):\n    head.rows = BIG if n == 2 else 4",
    ),
    "first_event": each_step(
        "train()\nfor event in (e for at, e in events if at in (step, -1)):\n event()\n break",
        "events = [(AT, large), (-1, nothing)]",
    ),
    "overrides": each_step("train(**table.get(step, {}))", "table = {AT: dict(rows=BIG)}"),
    "field_of_a_stage": size(
        "plan[step // 10_000].rows", "plan = [Stage(0, BIG if n == 7 else 4) for n in range(10)]"
    ),
    "field_of_a_record": """
plan = [Stage(0, 4)] * 700 + [Stage(0, BIG)] + [Stage(0, 4)] * 299
for step in range(1000):
    train(plan[step].rows)
""",
    "batch_by_hand": """
data = [torch.empty(4)] * 6400
data[32 * 150 + 20] = torch.empty(BIG)
for start in range(0, 6400, 32):
    train(max(map(len, [data[start + i] for i in range(32)])))
""",
}
