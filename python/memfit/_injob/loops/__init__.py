"""Follows a predicted job's loops, and skips the iterations that can show nothing new.

docs/internals/loops.md describes the method. The probes that `rewriting` puts into the job's code
report to `probes`. `paths` learns from them how an iteration depends on the loop's counters,
`forecast` turns that into a function, and `stretch` runs it in place of the iterations that
src/recorder/loops/ lets it skip.
"""

import os

from .. import imports

SKIPS = os.environ.get("MEMFIT_VGPU_SKIP_LOOPS") == "1"


def watch() -> None:
    """Activates the probes, which do nothing before. Call it once torch is imported."""
    from . import active, free_memory, generation, loaders

    active.attach()
    free_memory.watch()
    if SKIPS:
        loaders.watch()
        imports.around("transformers.generation.utils", after=generation.watch)
