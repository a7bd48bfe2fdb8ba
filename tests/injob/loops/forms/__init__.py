"""Ways to write a job whose one large step comes in mid-run, at step `AT` or soon after."""

from .foreseen import FORESEEN
from .harmless import HARMLESS
from .parts import script
from .unforeseeable import UNFORESEEABLE

__all__ = ["FORESEEN", "HARMLESS", "UNFORESEEABLE", "script"]
