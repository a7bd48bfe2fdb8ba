"""The view must answer random operations exactly as the kernel does on a real copy."""

import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

JOB = Path(__file__).parent / "jobs" / "random_operations.py"
OPERATIONS = "600"


def plant(root):
    (root / "fixed").mkdir(parents=True)
    for first, second, third in itertools.product("ab", "ab", "ac"):
        (root / first / second).mkdir(parents=True, exist_ok=True)
        (root / first / second / third).write_text(first + second + third)
    (root / "a/c").write_text("ac")
    (root / "b/c").symlink_to("a")
    (root / "c").symlink_to("a/b")


def compare(workspace, seed, *mode):
    workspace.project = workspace.home / "tree"
    plant(workspace.project)
    copy = shutil.copytree(workspace.project, workspace.root / "copy", symlinks=True)
    command = [sys.executable, "-S", JOB, str(seed), OPERATIONS]
    expected = subprocess.run(command, cwd=copy, capture_output=True, text=True, check=True)
    assert workspace.run(*command, *mode).stdout.splitlines() == expected.stdout.splitlines()


@pytest.mark.parametrize("seed", range(12))
def test_through_libc(workspace, seed):
    workspace.use_kernel("libc-only")
    compare(workspace, seed)


@pytest.mark.parametrize("seed", range(1000, 1006))
def test_by_raw_system_calls(workspace, seed):
    workspace.require_full_kernel()
    compare(workspace, seed, "raw")
