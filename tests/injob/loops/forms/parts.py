"""What the forms are built from, and the script that runs them."""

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


def each_step(body, before=""):
    return f"{before}\nfor step in range(STEPS):\n{textwrap.indent(body, '    ')}"


def size(expression, before=""):
    return each_step(f"train({expression})", before)


def condition(test, before="", first=""):
    return each_step(f"train()\n{first}\nif {test}:\n    large()", before)


def events(test, table="[(AT, large)]", first="", before=""):
    """A comprehension that calls each `event` whose `at` passes the test."""
    body = f"train()\n{first}\n[event() for at, event in events if {test}]"
    return each_step(body, f"events = {table}\n{before}")


SCHEDULER = "scheduler = lr_scheduler.StepLR(optimizer, 10)"
MILESTONES = "scheduler = lr_scheduler.MultiStepLR(optimizer, EDGES)"
ROWS = "rows = torch.empty(BIG, device='cuda')"
COUNTER = "count = torch.zeros((), dtype=torch.long, device='cuda')"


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
