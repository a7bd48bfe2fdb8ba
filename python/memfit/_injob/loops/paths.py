"""The tree of the paths that a loop's iterations have taken through the probes."""

import collections
from typing import Any

from . import collecting, draws, inputs
from .carriers import Inflow, Origins
from .operands import Fit
from .relevance import Relevance
from .rule import Pairings
from .sites import Formula, LoopSite
from .trends import Trend
from .variables import Variables

_NUMBER_BITS = 24


class Node:
    """A probe, at the end of one sequence of earlier probes and their outcomes."""

    def __init__(self, site: Any) -> None:
        self.site = site
        self.after: dict[tuple[Any, Any], Node] = {}  # By this one's outcome and the next's site.
        self.visits = 0
        self.weight = 0.0  # A count of visits that decays by `_MEMORY`.
        self.fits: list[Fit] = []
        self.outcome: bool | None = None  # This and all below are as at the last visit.
        self.result: Any = None
        self.target: int | None = None
        self.given = inputs.Input()
        self.source: draws.Source | None = None
        self.growth: collecting.Growth | None = None
        self.tree: Tree | None = None
        self.steps = 0  # If it ends a path: the steps made outside nested loops.
        self.number = 0  # If it ends a path: that path's number, from 1.
        self.works = False  # It has called a model, or made a step.
        self.trend = Trend()  # Of its result.
        self.follows_counter = False  # One of its operands does.
        self.origins: Origins = frozenset()  # The numbers that reach it inside carriers.
        self.sets_rate = False  # A learning-rate scheduler runs it.
        self.twins: set[int] = set()  # Other objects' counters, which equal its target.
        self.is_blind = False  # It is a computation that memfit cannot repeat.
        self.reads_data = False  # If so: it loads a file, or takes a batch from a queue.
        self.hides_step = False  # If so: code without probes may take a shape from its integers.
        self.changes = 0  # If so: at how many visits its arguments have been new.
        self.changes_each_time = False  # They have differed in two iterations in a row.
        self.index = 0  # Of the iteration in which it was last computed.
        self.steers_unprobed = False  # It sets an attribute that code without probes tests.
        self.changes_list = False  # A list has changed unseen, just after a visit.

    @property
    def is_rare(self) -> bool:
        """Whether it follows its parent every other time at most."""
        return self.weight < 2


class Tree:
    """All that is known of one loop, over its executions at one point of an enclosing loop."""

    def __init__(self, site: LoopSite, variables: Variables) -> None:
        self.root = Node(site)
        self.index = variables.slot((self, "index"))
        self.counters: dict[int, tuple[int, int]] = {}  # By slot: the first value and the stride.
        self.start = 0  # Of its `range`.
        self.item = inputs.Input()
        self.length = 0  # The iterations that its last execution completed.
        self.is_sized = False
        self.exit_steps = 0
        self.ends_with_data = False  # It has no length, and draws from an iterator.
        self.last_paths: collections.deque[set[Node]] = collections.deque(maxlen=2)
        self.inflows: dict[tuple[Formula, int], Inflow] = {}  # By site and visit.
        self.relevance = Relevance(variables)
        self.pairings = Pairings()
        self.is_idle = False  # It did too much on the host to be traced to its end.


END, EXIT = object(), object()  # The sites of the nodes at which paths end.


def path_of(number: int, inner_paths: int) -> int:
    """Iterations are alike if they end at one node, and their nested loops take the same paths."""
    return inner_paths << _NUMBER_BITS | number


def number_of(path: int) -> int:
    return path & (1 << _NUMBER_BITS) - 1
