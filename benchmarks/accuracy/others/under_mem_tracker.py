"""`under_mem_tracker.py CAPACITY SCRIPT ARGS...` gives the figures of PyTorch's `MemTracker`.

It runs on fake tensors, as its documentation does. Their backward pass needs a CUDA device, so
this runs on the virtual GPU, where it allocates next to nothing.
"""

import gc
import sys

import counters
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed._tools.mem_tracker import MemTracker
from torch.fx.experimental.symbolic_shapes import ShapeEnv


class Totals(MemTracker):
    """Without the statistics for each module, which refuse a second iteration."""

    def _pre_fw_hook(self, *_):
        pass

    _post_fw_hook = _pre_bw_hook = _post_bw_hook = _pre_fw_hook

    def total(self, moment):
        snapshot = self.get_tracker_snapshot(moment)
        return sum(part["Total"] for device, part in snapshot.items() if device.type == "cuda")

    def reset_peak(self):
        gc.collect()  # Fake tensors linger in cycles.
        self._peak_mem.clear()

    def statistics(self):
        return {
            "allocated_bytes.all.current": self.total("current"),
            "allocated_bytes.all.peak": self.total("peak"),
            "requested_bytes.all.peak": self.total("peak"),
            "reserved_bytes.all.current": None,
            "segment.all.current": None,
        }


def on_reading(readings):
    counters.report("MemTracker", readings)


capacity = int(sys.argv[1])
# The shape environment lets `.item()` through.
with FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv()), Totals() as tracker:
    counters.run_job(sys.argv[2:], tracker.statistics, tracker.reset_peak, lambda: None, on_reading)
    peak = tracker.total("peak")
on_reading({"peak allocated": peak, "verdict": "fits" if peak <= capacity else "oom"})
