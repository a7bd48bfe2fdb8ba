"""The real PyTorch and Accelerate, with the virtual GPU as NVML and as the driver."""

import pytest

from support import GIB
from support.machines import capture

PLANNER = """
import json, torch, accelerate, memfit
from accelerate.utils import compute_module_sizes

with torch.device("meta"):  # 200 layers of 1 GiB.
    model = torch.nn.Sequential(*(torch.nn.Linear(16384, 16384, bias=False) for _ in range(200)))
sizes = compute_module_sizes(model)

def in_memory(max_memory):
    plan = accelerate.infer_auto_device_map(model, max_memory=max_memory)
    return sum(sizes[name] for name, place in plan.items() if place != "disk")

machine = memfit.devices()
ours = in_memory(memfit.get_max_memory())
started = torch.cuda.is_initialized()
added_up = in_memory({0: torch.cuda.mem_get_info()[0], "cpu": machine.pools[-1].available_bytes})
kept = torch.empty(2 << 30, dtype=torch.uint8, device="cuda")
print(json.dumps({
    "pools": [[pool.id, pool.capacity_bytes, pool.available_bytes] for pool in machine.pools],
    "ours": ours, "added_up": added_up, "started": started, "own": memfit.devices()[0].own_bytes,
}))
"""


@pytest.mark.parametrize("source", ["built", "gb10-procfs"])
def test_accelerate_cannot_plan_more_than_a_gb10_holds(project, rig, source):
    rig.ram(119 * GIB, available=100 * GIB, free=40 * GIB)
    root = rig.root if source == "built" else capture(source)
    found = project.predict(PLANNER, gpu="gb10", env={"MEMFIT_ROOT": root}).printed
    ((name, capacity, available),) = found["pools"]
    assert name == "host"
    assert 0.85 * available < found["ours"] < available < capacity < found["added_up"]
    assert not found["started"]
    assert 2 * GIB < found["own"] < 3 * GIB


def test_pytorchs_index_reaches_the_card_that_holds_the_tensor(project):
    job = """
        import json, os, torch, memfit

        assert len(memfit.get_max_memory()) == 4  # Asking leaves the choice of cards open.
        os.environ["CUDA_VISIBLE_DEVICES"] = "2,0"
        x = torch.empty(2 << 30, dtype=torch.uint8, device="cuda:0")
        del x
        machine = memfit.devices()
        print(json.dumps({
            "devices": [[d.torch_index, d.smi_index, d.uuid, d.pci] for d in machine],
            "uuid": str(torch.cuda.get_device_properties(0).uuid),
            "used": [memfit.device_memory_used(torch.device("cuda", index)) for index in (0, 1)],
            "free": [machine[2].available_bytes, torch.cuda.mem_get_info(0)[0]],
            "notes": {note.kind: note.text for note in machine.notes},
        }))
    """
    found = project.predict(job, "--gpus", 3).expect("fits").printed
    assert [device[:2] for device in found["devices"]] == [[1, 0], [None, 1], [0, 2]]
    assert found["devices"][2][2:] == [f"GPU-{found['uuid']}", "0000:03:00.0"]
    assert 2 * GIB < found["used"][0] < 3 * GIB
    assert found["used"][1] == 0
    assert found["free"][0] == found["free"][1]
    assert "2.00 GiB is its cache of freed tensors" in found["notes"]["torch-cache"]
