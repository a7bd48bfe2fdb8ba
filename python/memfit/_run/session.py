"""Runs jobs on either engine, as often as their analysis asks."""

import contextlib
import dataclasses
import functools
import itertools
import math
import os
import pickle
import re
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from memfit import _cards, _torch_build
from memfit._core.analysis import Analysis, RecordingError, Rerun, Run
from memfit._errors import MemfitError, UsageError
from memfit._injob import native
from memfit._paths import VIRTUAL_GPU
from memfit._report import problems
from memfit._report.progress import ProgressLog, SilentLog
from memfit._report.schema import Additions, Problem
from memfit._run.guard import GuardError
from memfit._run.hub.server import Hub
from memfit._run.launch import Deadline, Outcome, launch
from memfit._run.result import Result
from memfit._run.scratch import Scratch
from memfit._run.site import Site
from memfit._run.spec import WORKLOAD_STEPS, RunSpec, WorkloadJob
from memfit._run.template import Template, can_fork

_CHILD = Path(__file__).with_name("workload") / "child.py"
_tracing = threading.Lock()  # A process has one tracer.
_NOT_THE_ENGINES = ("interrupted", "timeout", "disk_full", "not_sized")
_OF_THE_BUILD = ("not_cuda", "cuda_version")
_WHY_AGAIN = {
    "in_full": "skipping iterations may have decided the verdict; running again with all of them",
    "without_limit": "out of memory in step {step:,}; running again without a limit",
    "lagging_events": "tensors are shared between streams; running again as on a busy card",
    "other_kernels": "running again on {card}, which has other kernels",
    "with_stand_in": "the job may have failed for want of {package}; running again with a stand-in",
}


def without_virtual_gpu(backend: str = "cuda") -> str | None:
    """Why it cannot run a workload, if that is known without importing torch."""
    if (build := _torch_build.kind()) is None:
        raise UsageError("PyTorch is not installed. Any build will do: `pip install torch`")
    if backend != "cuda":
        return "it stands in only for NVIDIA cards"
    if not VIRTUAL_GPU.exists():
        return "it runs on Linux only"
    if native.AVAILABLE or os.environ.get("MEMFIT_VGPU_TRACER"):
        return "this process is itself running under memfit"
    if build != "cuda":
        return "it needs a CUDA build of PyTorch"
    return None


def engine_for(spec: RunSpec) -> str:
    """The engine that a command starts on."""
    is_nvidia = spec.card.backend == "cuda"
    obstacle = None if VIRTUAL_GPU.exists() else "it runs on Linux only"
    obstacle = obstacle if is_nvidia else "it stands in only for NVIDIA cards"
    if spec.engine == "virtual-gpu" and obstacle:
        raise UsageError(f"the virtual GPU cannot be used: {obstacle}")
    if spec.engine != "tracer" and not obstacle:
        return "virtual-gpu"
    if _has_several_cards(spec):
        why = f" The virtual GPU cannot be used: {obstacle}." if obstacle else ""
        raise UsageError(f"the tracer follows one device, and this job has several.{why}")
    return "tracer"


def _has_several_cards(spec: RunSpec) -> bool:
    return (spec.world_size or 1) > 1 or (len(spec.uuids) > 1 and spec.unmasked)


def _may_trace(spec: RunSpec) -> bool:
    return spec.engine == "auto" and not _has_several_cards(spec)


class Session(contextlib.ExitStack):
    """One command's runs. They share a work folder and a Hub relay, which last until it closes."""

    def __init__(self, log: ProgressLog, *, network: bool = False) -> None:
        """`network` lifts the guard on connections."""
        super().__init__()
        self.log = log
        self._network = network
        self._numbers = itertools.count(1)
        self._is_lane = self._forks = self._lacks_cuda = False
        self.template: Template | None = None
        self.interrupted = threading.Event()

    def lane(self, *, forks: bool) -> "Session":
        """For one thread's share of a sweep. It says nothing, and closes with this session."""
        lane = self.enter_context(Session(SilentLog(), network=self._network))
        lane._folder, lane._hub = self.new_path() / "runs", self._hub
        lane._folder.mkdir(parents=True)
        lane._is_lane, lane._forks, lane.interrupted = True, forks, self.interrupted
        return lane

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        may_listen = threading.current_thread() is threading.main_thread()
        heard = [n for n in numbers if may_listen and signal.getsignal(n) != signal.SIG_IGN]
        previous = {
            number: signal.signal(number, lambda *_: self.interrupted.set()) for number in heard
        }
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def predict(self, spec: RunSpec) -> Result:
        self.log.restart()
        try:
            if isinstance(spec.job, WorkloadJob):
                return self._of_workload(spec, spec.job)
            return self._of_command(spec)
        except (GuardError, RecordingError) as error:
            raise MemfitError(str(error)) from error
        except OSError as error:
            raise MemfitError(
                f"cannot work in {self._folder.parent}: {error.strerror}. "
                "Set TMPDIR to another folder."
            ) from error

    def new_path(self) -> Path:
        return self._folder / str(next(self._numbers))

    def _of_command(self, spec: RunSpec) -> Result:
        if engine_for(spec) == "tracer" or self._lacks_cuda:
            return self._in_child(dataclasses.replace(spec, engine="tracer"))
        result = self._in_child(spec)
        # Only the job's own Python knows its build of PyTorch, and says so as it imports that.
        problem = result.report["problem"] if result.analysis.verdict == "unknown" else None
        if not problem or problem["kind"] not in _OF_THE_BUILD or not _may_trace(spec):
            return result
        self._lacks_cuda = True
        self.log.say("the virtual GPU needs torch with CUDA 12 or 13; using the tracer")
        return self._of_command(spec)

    def _of_workload(self, spec: RunSpec, job: WorkloadJob) -> Result:
        spec = dataclasses.replace(
            spec,
            until_settled=True,
            rank=spec.rank or 0,
            max_steps=WORKLOAD_STEPS,
            lists_cards=spec.world_size is None and not spec.uuids,
        )
        obstacle = without_virtual_gpu(spec.card.backend)
        if spec.engine == "virtual-gpu" and (obstacle or job.for_child is None):
            raise UsageError(f"the virtual GPU cannot be used: {obstacle or job.not_sent}")
        if spec.engine == "tracer" or obstacle:
            return self._on_tracer(spec, job, None)
        if job.for_child is None:
            return self._on_tracer(spec, job, job.not_sent)
        (file := self.new_path()).write_bytes(pickle.dumps(sys.path) + job.for_child)
        command = [sys.executable, str(_CHILD), str(file), "rank" if spec.world_size else "single"]
        result = self._in_child(dataclasses.replace(spec, job=command, quiet=True))
        # What the child wrote is Python's and the libraries' own caches.
        result = result.adding(Additions(writes=[]))
        if spec.engine != "auto" or result.analysis.verdict != "unknown":
            return result
        if _is_final(result.report["problem"]):
            return result
        why = problems.explain(result.report)
        self.log.say(f"using the tracer, because on the virtual GPU {why}")
        return self._on_tracer(spec, job, why)

    def _in_child(self, spec: RunSpec) -> Result:
        deadline = Deadline(spec.timeout_seconds, self.interrupted)
        outcomes: list[Outcome] = []

        def start(one: RunSpec) -> Run:
            outcomes.append(self._start_cold_and_warm(one, deadline))
            return outcomes[-1].run

        with self.catching_signals():
            analysis = self._analyse(spec, start, lambda: not deadline.reached())
        return Result(analysis, outcomes[analysis.leading_run].side_effects)

    def _start_cold_and_warm(self, spec: RunSpec, deadline: Deadline) -> Outcome:
        """A compiled job needs another amount once its graphs come from the cache."""
        caches = self.new_path()
        try:
            cold = self._launch(spec, caches, deadline)
            if cold.run.wants_warm_start and not spec.lagging_events and not deadline.reached():
                self.log.say("the job compiles; running again on its warm cache")
                again = dataclasses.replace(spec, allowed_writes=(), quiet=True)
                warm = self._launch(again, caches, deadline)
                cold.run.add_warm_start(warm.run)
            return cold
        finally:
            shutil.rmtree(caches, ignore_errors=True)  # A search would otherwise pile them up.

    def _launch(self, spec: RunSpec, caches: Path, deadline: Deadline) -> Outcome:
        if self._forks and can_fork(spec) and (self.template is None or self.template.is_spent):
            self._make_template(spec, deadline)
        if self.template is not None and self.template.suits(spec):
            site = self.template.lend(self.new_path(), caches)
        else:
            site = Site(spec, self.new_path(), caches, self._hub)
        return launch(spec, site, caches, self._hub, deadline, self.log)

    def _make_template(self, spec: RunSpec, deadline: Deadline) -> None:
        if self.template is None:
            self.callback(lambda: self.template.close() if self.template else None)
        else:
            self.template.close()
        # Always in one place, since a compiler's cache holds its own path.
        self.template = Template(spec, self._folder.with_name("template"), self._folder, self._hub)
        if not self.template.do_imports(spec, deadline.reached):
            self.template.close()
            self.template, self._forks = None, False

    def _on_tracer(self, spec: RunSpec, job: WorkloadJob, why: str | None) -> Result:
        from memfit._run.tracing import trace  # It imports torch.

        if os.environ.get("MEMFIT_VGPU_TRACER"):
            raise UsageError("the tracer is taken: this process is itself running on it")
        blueprint, failures = job.for_tracer(), []

        def start(one: RunSpec) -> Run:
            path, card = self.new_path(), one.card
            with _tracing:
                failures.append(
                    trace(blueprint, card, path, limited=one.limited, max_steps=WORKLOAD_STEPS)
                )
            return Run([path], int(failures[-1] is not None), capability=card.capability or None)

        analysis = self._analyse(spec, start, lambda: True, why_traced=why)
        return Result(analysis, failure=failures[0])

    def _analyse(
        self,
        spec: RunSpec,
        start: Callable[[RunSpec], Run],
        has_time: Callable[[], bool],
        why_traced: str | None = None,
    ) -> Analysis:
        analysis = Analysis.of_prediction(
            start(spec),
            _cards.catalogue(),
            card=spec.card,
            limited=spec.limited,
            thorough=spec.thorough,
            lists_cards=spec.lists_cards,
            budget_seconds=None if spec.budget_seconds == math.inf else spec.budget_seconds,
            why_traced=why_traced,
            host_ram=spec.host_ram_bytes,
        )
        while (rerun := analysis.next_run()) and has_time():
            if rerun.reason == "other_kernels" and self._is_lane:
                continue  # A sweep has its own cards.
            why, package = _WHY_AGAIN[rerun.reason], "".join(rerun.stand_ins[-1:])
            self.log.say(why.format(step=rerun.step, card=rerun.card.id, package=package))
            analysis.add(start(_again(spec, rerun)))
        return analysis

    @functools.cached_property
    def _folder(self) -> Path:
        # LD_PRELOAD and its like have no way to quote a separator.
        parent = Path(tempfile.gettempdir()).resolve()
        is_unquotable = re.search(r"[\s:;$]", str(parent))
        return self.enter_context(Scratch(Path("/tmp") if is_unquotable else parent))

    @functools.cached_property
    def _hub(self) -> Hub:
        hub = Hub(self._folder / "hub", self._network, self.log.warn)
        self.enter_context(hub.serving())
        return hub


def _again(spec: RunSpec, rerun: Rerun) -> RunSpec:
    spec = dataclasses.replace(spec, stand_ins=tuple(rerun.stand_ins))
    if rerun.reason == "with_stand_in":  # It takes the first run's place, with output and writes.
        return spec
    lags = rerun.reason == "lagging_events"
    spec = dataclasses.replace(
        spec,
        card=rerun.card,
        limited=rerun.limited,
        skip_loops=spec.skip_loops and not rerun.every_step,
        lagging_events=lags,
        allowed_writes=(),
        quiet=True,
    )
    if lags and spec.until_settled:  # A lagging cache may never settle.
        return dataclasses.replace(spec, until_settled=False, max_steps=rerun.step)
    return spec


def _is_final(problem: Problem | None) -> bool:
    """Whether the tracer could do no better."""
    return problem is None or (
        problem["kind"] in _NOT_THE_ENGINES or problem["detail"].startswith("UsageError")
    )
