"""Files from real machines. A vendor tool's output is replayed through its own sources."""

import json
import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from support import GIB, MIB
from support.machines import NOT_AVAILABLE, capture, in_driver, nvidia_card

KIB = 1 << 10
FIGURES = ("total", "reserved", "used", "free")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, [3, 2, 0, 1, 7, 6, 4, 5]),
        ({"ROCR_VISIBLE_DEVICES": "4,5,6,7"}, [7, 6, 4, 5]),
        ({"HIP_VISIBLE_DEVICES": "7,0"}, [5, 3]),
        ({"ROCR_VISIBLE_DEVICES": "6,1,4,3", "HIP_VISIBLE_DEVICES": "2,0,3"}, [7, 4, 1]),
        (
            {
                "ROCR_VISIBLE_DEVICES": f"2,GPU-{1801979520617338022:016x}",
                "HIP_VISIBLE_DEVICES": "1",
            },
            [3],
        ),
    ],
)
def test_eight_mi210s(rig, variables, expected):
    reading = rig.read(MEMFIT_ROOT=capture("kfd-mi210-8gpu"), **variables)
    assert reading.in_torch_order() == expected
    assert set(reading.column("capacity_bytes")) == {None}


def test_mi300x_in_cpx_mode_has_63_devices_on_8_cards(rig):
    reading = rig.read(MEMFIT_ROOT=capture("kfd-mi300x-cpx"))
    assert len(reading.in_torch_order()) == 63
    assert sorted(Counter(reading.column("pool")).values()) == [7, *[8] * 7]
    assert len(set(zip(reading.column("pci"), reading.column("pool"), strict=True))) == 8


def test_partitioned_mi308s_are_counted_once_across_pci_domains(rig):
    reading = rig.read(MEMFIT_ROOT=capture("kfd-mi308-partitioned"))
    assert reading.column("partition") == [0, 1, 2, 3] * 8
    assert [pool["capacity_bytes"] for pool in reading["pools"][:-1]] == [192 * GIB - 16 * MIB] * 8
    assert {pci[:4] for pci in reading.column("pci")} == {"0000", "0001"}


def test_an_old_kernel_gives_no_pci_domain(rig):
    reading = rig.read(MEMFIT_ROOT=capture("kfd-vega-old-kernel"))
    assert reading.in_torch_order("pci") == ["0000:19:00.0"] * 2  # The capture repeats one card.
    assert [pool["capacity_bytes"] for pool in reading["pools"][:-1]] == [17163091968]
    assert reading.column("uuid")[0] == f"GPU-{14073402507705256556:016x}"


def test_a_radeon_without_kfd_has_memory_but_no_index(rig):
    (device,) = rig.read(MEMFIT_ROOT=capture("amdgpu-drm-sysfs"))["devices"]
    assert (device["capacity_bytes"], device["used_bytes"]) == (8573157376, 1490378752)
    assert (device["pci"], device["uuid"]) == ("0000:09:00.0", "GPU-0123456789abcdef")
    assert "/sys/class/kfd" in device["unknown"]["torch_index"]


@pytest.mark.parametrize("name", ["mi100_rocm602", "rx6700xt_rocm612", "vega-20-WKS-GL-XE"])
def test_the_figures_are_rocm_smis(rig, name):
    content = json.loads((capture("rocm-smi-json") / f"{name}.json").read_text())
    cards = [card for key, card in content.items() if key.startswith("card")]
    for number, card in enumerate(reversed(cards), 1):
        total = int(card["VRAM Total Memory (B)"])
        unique_id = int(card["Unique ID"].replace("N/A", "0"), 16)
        rig.amd_node(number, int(card["PCI Bus"][5:7], 16), total, unique_id=unique_id)
        used, gtt = card["VRAM Total Used Memory (B)"], card["GTT Total Memory (B)"]
        rig.amd_memory(127 + number, vram_total=total, vram_used=used, gtt_total=gtt)
    reading = rig.read()
    assert reading.in_torch_order() == list(reversed(range(len(cards))))
    for device, card in zip(reading["devices"], cards, strict=True):
        assert device["pci"] == card["PCI Bus"].lower()
        assert device["used_bytes"] == int(card["VRAM Total Used Memory (B)"])
        assert device["capacity_bytes"] == int(card["VRAM Total Memory (B)"])
        digits = card["Unique ID"].removeprefix("0x")
        assert device["uuid"] == (None if digits == "N/A" else f"GPU-{digits:0>16}")


def test_a_sparks_page_cache_is_available_and_marked(rig):
    rig.drivers(nvml=[nvidia_card(0, "NVIDIA GB10", None)])
    reading = rig.read(MEMFIT_ROOT=capture("gb10-procfs"))
    assert reading.column("available_bytes") == [121737812 * KIB]
    assert reading.host["reclaimable_bytes"] == (121737812 - 67271204) * KIB
    assert "51.94 GiB is page cache" in reading.notes["page-cache"]


def test_gpus_that_are_numa_nodes_leave_the_hosts_pool(rig):
    reading = rig.read(MEMFIT_ROOT=capture("gpu-numa-nodes-power9"))
    assert reading.host["capacity_bytes"] == (129839104 + 133952000) * KIB
    assert sum(pool["physical_bytes"] for pool in reading["pools"]) == 358162944 * KIB


def mebibytes(text):
    return NOT_AVAILABLE if text.startswith("Not available") else int(text.split()[0]) * MIB


def figures_in(element):
    usage = element.find("fb_memory_usage")
    return {figure.tag: mebibytes(figure.text) for figure in usage if figure.tag in FIGURES}


def card_in(gpu):
    card = {
        "name": gpu.findtext("product_name"),
        "uuid": gpu.findtext("uuid"),
        "pci": gpu.get("id"),
    }
    for kind, key in (("C", "compute"), ("G", "graphics")):
        listed = (p for p in gpu.iter("process_info") if kind in p.findtext("type"))
        card[key] = [
            {"pid": p.findtext("pid"), "used": mebibytes(p.findtext("used_memory"))} for p in listed
        ]
    if gpu.findtext("mig_mode/current_mig") == "Enabled":
        card["mig"] = [
            {"gpu_instance": part.findtext("gpu_instance_id"), **figures_in(part)}
            for part in gpu.iter("mig_device")
        ]
    return card | figures_in(gpu)


@pytest.mark.parametrize("folder", ["nvidia-smi-xml-nvidia", "nvidia-smi-xml-telegraf"])
def test_the_figures_are_nvidia_smis(rig, folder):
    files = sorted(capture(folder).glob("*.xml"))
    assert files
    for file in files:
        cards = [card_in(gpu) for gpu in ElementTree.parse(file).iter("gpu")]
        rig.drivers(nvml=cards)
        reading = rig.read()
        units = [(card, unit) for card in cards for unit in card.get("mig", [card])]
        assert len(reading["pools"]) == len(units) + 1, file
        for device, (card, unit) in zip(reading["devices"], units, strict=True):
            assert device["pci"] == card["pci"][4:].lower(), file
            assert device["used_bytes"] == unit["used"]
            assert 0 <= unit["free"] - device["available_bytes"] <= MIB  # nvidia-smi rounds.
            assert device["capacity_bytes"] == unit["total"] - unit.get("reserved", 0)
            assert len(device["processes"]) == len(
                unit.get("compute", []) + unit.get("graphics", [])
            )
        assert reading.in_torch_order() == list(range(len(cards))), file


def usage_in(text):
    """Each "FB Memory Usage" block of `nvidia-smi -q`."""
    blocks = re.findall(r"FB Memory Usage\n((?:.*\n){4})", text)
    return [
        dict(zip(FIGURES, map(mebibytes, re.findall(r": (.*)", b)), strict=True)) for b in blocks
    ]


def test_an_h100_split_by_mig(rig):
    folder = capture("nvidia-smi-text-mig-wddm")
    *parts, whole = usage_in((folder / "h100-mig-load-query.txt").read_text())
    uuids = re.findall(r"UUID: (MIG-\S+)\)", (folder / "h100-mig-list.txt").read_text())
    for part, uuid in zip(parts, uuids, strict=True):
        part["uuid"] = uuid
    apps = re.findall(
        r", (\d+), \S+, (\d+ MiB)", (folder / "h100-mig-load-compute-apps.txt").read_text()
    )
    parts[0]["compute"] = [{"pid": pid, "used": mebibytes(used)} for pid, used in apps]
    rig.drivers(nvml=[nvidia_card(0) | whole | {"mig": parts}], cuda=[in_driver(parts[1])])
    reading = rig.read()
    assert reading.column("capacity_bytes") == [size * MIB for size in (40448, 20096, 9984, 9984)]
    assert reading.in_torch_order("available_bytes") == [20080 * MIB]
    assert [p["used_bytes"] // MIB for p in reading["devices"][0]["processes"]] == [
        2296,
        1272,
        7484,
    ]


def test_windows_gives_no_figure_for_any_process(rig):
    text = (capture("nvidia-smi-text-mig-wddm") / "windows-wddm-idle-query.txt").read_text()
    listed = re.findall(r"Process ID +: (\d+)\n(?:.*\n){2}.*: (.*)", text)
    processes = [{"pid": pid, "used": mebibytes(used)} for pid, used in listed]
    rig.drivers(nvml=[nvidia_card(0, graphics=processes) | usage_in(text)[0]])
    (device,) = rig.read()["devices"]
    assert device["used_bytes"] == 797 * MIB
    assert [process["used_bytes"] for process in device["processes"]] == [None] * text.count(
        "Process ID"
    )
