"""Which modules of libraries get probes, judged from their names and their text."""

import re

# Modules of libraries that own a training loop, or keep its counters and say what is due.
_LOOP_OWNERS = (
    r"transformers\.trainer(_callback)?$|accelerate\.accelerator$|deepspeed\.runtime\.engine$|"
    r"(lightning\.pytorch|pytorch_lightning)\.(loops\.|callbacks\.model_checkpoint$)|"
    r"trl\.trainer\.(grpo|rloo|ppo)_trainer$|torchtitan\.train|ultralytics\.engine\.|"
    r"mmengine\.(runner\.loops|hooks\.hook)$|ignite\.engine\."
)
# Any other library module is taken to own a training loop if it has a line like this.
_TRAINS = rb"\n +(loss\w*|\w*loss|fabric|accelerator|scaler\.scale\(\w+\))\.backward\("
# The same goes for one that replaces the method by which Trainer draws its batches.
_DRAWS = rb"\bdef \w*get_batch_samples\("
# A library's optimizer or callback may do more at some steps, as Shampoo does and as unfreezing
# does. Its counters and conditions get probes, and its loops do not.
_IS_CALLED_BY_LOOP = rb"\nclass \w+\([\w.]*(\b(Base)?Optimizer|Callback|Hook)[,)]"
_ASKS_WHAT_IS_DUE = (
    rb"""(step|iter|epoch|count)\w*["'\])]* (%|[<>]=?|==) \(?(self\.|group\[|state[.\[]|args\.)|"""
    rb"""\[["']step["']\] \+= 1(?s:.*)_gap\b"""
)
_IS_PERIODIC = rb"(steps?|iter) % self\."  # As a helper of theirs is, such as GaLore's projector.
# PowerSGD and local SGD begin after a warm-up.
_TORCH_SCHEDULES = r"torch\.distributed\.algorithms\..*(SGD_hook|averagers?)$"
_NEVER_TRAIN = r"(torch|triton|sympy|numpy|scipy|pandas|transformers|_?memfit\w*)(\.|$)"


def is_left_alone(module: str) -> bool:
    """Whether its name is enough to say so, and its source need not be read."""
    is_named = re.match(_LOOP_OWNERS, module) or re.match(_TORCH_SCHEDULES, module)
    return bool(re.match(_NEVER_TRAIN, module)) and not is_named


def owns_loop(module: str, source: bytes) -> bool:
    trains = b".backward(" in source and re.search(_TRAINS, source)
    draws = b"get_batch_samples(" in source and re.search(_DRAWS, source)
    return bool(trains or draws or re.match(_LOOP_OWNERS, module))


def has_schedule(module: str, source: bytes) -> bool:
    is_called = any(name in source for name in (b"Optimizer", b"Callback", b"Hook"))
    is_called = is_called and bool(re.search(_IS_CALLED_BY_LOOP, source))
    asks = is_called and re.search(_ASKS_WHAT_IS_DUE, source)
    is_helper = b" % self." in source and b"grad" in source and re.search(_IS_PERIODIC, source)
    return bool(asks or is_helper or re.match(_TORCH_SCHEDULES, module))
