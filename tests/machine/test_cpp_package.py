"""The example, built against the installed headers, library and CMake package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from memfit import _core
from support import GIB, ROOT
from support.machines import nvidia_card


def test_the_example_builds_against_the_installed_copy(rig, tmp_path):
    # Moved elsewhere, so that nothing can lean on the source tree or on the place of installation.
    prefix = tmp_path / "site packages" / "memfit"
    for folder in ("include", "lib"):
        shutil.copytree(Path(_core.__file__).parent / folder, prefix / folder)
    source = shutil.copytree(ROOT / "examples/cpp", tmp_path / "example")
    build = tmp_path / "build"
    cmake = shutil.which(
        "cmake", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    )
    subprocess.run([cmake, "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}"], check=True)
    subprocess.run([cmake, "--build", build], check=True)

    rig.drivers(nvml=[nvidia_card(0), nvidia_card(1, used=19 * GIB + GIB // 2)])
    assert rig.output(build / "budget", CUDA_VISIBLE_DEVICES=1).splitlines()[:2] == [
        "cuda:0 is GPU 1 (NVIDIA A100-SXM4-40GB) and can take 18432 MiB",
        "the host can take 55296 MiB",
    ]
    assert [path.name for path in (prefix / "include").rglob("*.hpp")] == ["machine.hpp"]
