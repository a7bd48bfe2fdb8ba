"""What memfit knows about Transformers: `generate`, kernels from the Hub, and Trainer."""

import math
import os
import sys
from typing import Any

from . import imports, internals, native, phases

# An evaluation or a save that is due by this step is waited for, so that its step is the real one.
_WORTH_WAITING = 50
# Otherwise it is brought forward to this one, when the optimizer's state exists.
_EARLY_STEP = 3
_EVALUATE, _SAVE = "should_evaluate", "should_save"


def watch() -> None:
    imports.around("transformers.generation.utils", after=watch_generation)
    imports.around("transformers.modeling_utils", after=_watch_kernels)
    if os.environ.get("MEMFIT_REACH_EVALUATION") == "1":
        imports.around("transformers.trainer", after=_watch_trainer)


def watch_generation() -> None:
    """Were each token a step, the growing cache would look like a leak."""
    mixin = sys.modules["transformers.generation.utils"].GenerationMixin
    internals.wrap(mixin, "generate", phases.watch_generation)


def _watch_kernels() -> None:
    """A model that is loaded onto a card asks the Hub for kernels, and raises if it is refused."""
    base = sys.modules["transformers.modeling_utils"].PreTrainedModel

    def choosing(choose: Any) -> Any:
        def choose_watched(model: Any, *args: Any, **kwargs: Any) -> None:
            try:
                choose(model, *args, **kwargs)
            except Exception as error:
                if not _is_from_hub(error):
                    raise
                model.reset_kernels()
                native.assume(b"no_hub_kernels")

        return choose_watched

    if hasattr(base, "set_use_kernels") and hasattr(base, "reset_kernels"):
        internals.wrap(base, "set_use_kernels", choosing)


def _is_from_hub(error: BaseException | None) -> bool:
    while error is not None and not type(error).__module__.startswith("huggingface_hub"):
        error = error.__cause__
    return error is not None


def _watch_trainer() -> None:
    module = sys.modules["transformers.trainer"]

    class ReachEvaluation(_Steering, module.TrainerCallback):  # type: ignore[name-defined,misc]
        pass

    def training(train: Any) -> Any:
        def train_watched(trainer: Any, *args: Any, **kwargs: Any) -> Any:
            steering = ReachEvaluation(trainer.eval_dataset is not None)
            trainer.add_callback(steering)
            try:
                return train(trainer, *args, **kwargs)
            finally:
                trainer.remove_callback(steering)
                native.expect_more(False)

        return train_watched

    internals.wrap(module.Trainer, "train", training)


class _Steering:
    """Keeps the job going until it has evaluated and saved once, if it ever would."""

    def __init__(self, can_evaluate: bool) -> None:
        self._can_evaluate = can_evaluate
        self._due: dict[str, int] = {}  # Trainer's flag, and in how many steps it sets it.
        self._first_step = 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._first_step = state.global_step
        left = state.max_steps - state.global_step
        epoch = math.ceil(state.max_steps / max(state.num_train_epochs, 1))
        for flag, strategy, steps in (
            (_EVALUATE, args.eval_strategy, state.eval_steps),
            (_SAVE, args.save_strategy, state.save_steps),
        ):
            if strategy in ("steps", "epoch"):
                interval = max(steps if strategy == "steps" else epoch, 1)
                self._due[flag] = min(interval - state.global_step % interval, left)
        if self._can_evaluate and phases.source_matches(rb"\.evaluate\("):
            self._due = {_EVALUATE: left} | self._due
        native.expect_more(bool(self._due))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        done = state.global_step - self._first_step
        for flag, due in self._due.items():
            # A save may need the evaluation's metric, so it waits for that.
            is_ready = flag == _EVALUATE or _EVALUATE not in self._due or control.should_evaluate
            # What seemed near can be held up, as by `eval_delay`.
            is_far = max(due, done) > _WORTH_WAITING
            if is_far and is_ready and done >= _EARLY_STEP and not getattr(control, flag):
                native.assume(b"early_evaluation" if flag == _EVALUATE else b"early_save")
                setattr(control, flag, True)

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step > self._first_step:  # `eval_on_start` runs without optimizer state.
            self._done(_EVALUATE)

    def on_save(self, *_: Any, **__: Any) -> None:
        self._done(_SAVE)

    def _done(self, flag: str) -> None:
        self._due.pop(flag, None)
        native.expect_more(bool(self._due))
