"""Connects a freshly imported PyTorch to the virtual GPU."""

import os

import torch

from . import native, process

_ALLOCATOR_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")


def attach() -> None:
    if not native.AVAILABLE:
        return
    native.describe(b"torch_version", native.encode(torch.__version__))
    cuda: str | None = torch.version.cuda
    if cuda is None:
        process.give_up("not_cuda", "ROCm" if torch.version.hip else "CPU-only")
    if int(cuda.split(".")[0]) not in (12, 13):
        process.give_up("cuda_version", cuda)
    native.describe(b"cuda_version", native.encode(cuda))
    native.set_code_origin(
        os.fsencode(os.path.dirname(torch.__file__) + os.sep), native.Origin.FRAMEWORK
    )
    _watch()


def _watch() -> None:
    # These need a torch that has passed the checks above.
    from . import distributed, hugging_face, internals, phases, roles, threads

    if missing := internals.missing():
        process.give_up("release", missing)
    if not native.attach(native.encode(internals.architectures())):
        process.leave(1)
    internals.when_cuda_starts(_describe_allocator)
    roles.watch()
    phases.watch()
    threads.watch()
    hugging_face.watch()
    distributed.watch()
    torch.default_generator.manual_seed(0)  # A job that sets no seed gives the same bytes too.
    # Tests and benchmarks set this, to show what the value layer changes and costs.
    if os.environ.get("MEMFIT_NO_VALUES") != "1":
        from . import values

        values.watch()


def _describe_allocator() -> None:
    # Jobs set these themselves, as late as their first use of the device.
    settings = next(filter(None, map(os.environ.get, _ALLOCATOR_VARIABLES)), "")
    native.describe(b"allocator_settings", native.encode(settings))
