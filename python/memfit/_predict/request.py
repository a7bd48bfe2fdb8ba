from dataclasses import dataclass
from pathlib import Path

from memfit._core.catalogue import Card


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """One run of a job on one virtual machine."""

    command: list[str]
    card: Card
    uuids: list[str]  # One for each card of the machine.
    limited: bool
    until_settled: bool
    max_steps: int | None
    reach_evaluation: bool  # Steers Trainer to one evaluation and one save.
    allowed_writes: list[Path]
    network: bool = False  # Lifts the network guard.
    job_output: int | None  # The descriptor for the job's standard output; None inherits it.
    world_size: int | None = None  # Makes the job's one process a rank of a cluster this large.
    rank: int = 0
    thorough: bool = True  # Runs again where a question is left open, and looks for advice.
    lagging_events: bool = False  # Work on a stream finishes only when the host waits for it.
    quiet: bool = False  # Gives the job no input, and drops all that it prints.


def virtual_uuids(count: int) -> list[str]:
    return [f"GPU-{index:08x}-6d65-6d66-6974-000000000000" for index in range(count)]
