"""Errors as torch, the loader and Open MPI print them, and what is said of each."""

from __future__ import annotations

import os
import subprocess
import sys
from ast import literal_eval
from pathlib import Path

import pytest
from pytorch import standins

from jetfleet.fleet.common.diagnosis import diagnose_failure
from jetfleet.fleet.common.signatures import SIGNATURES
from jetfleet.fleet.pytorch.proof import extension_problem
from jetfleet.node.python import child_scripts

NUMPY = "A module that was compiled using NumPy 1.x cannot be run in\nNumPy 2.2.6 as it may crash."
CONDA = "/home/u/miniforge3/envs/a/lib"
LIBSTDCXX = "libstdc++.so.6: version `GLIBCXX_3.4.30' not found (required by {})"
TORCH_CPU = f"{CONDA}/python3.10/site-packages/torch/lib/libtorch_cpu.so"
CHAINED = "\nThe above exception was the direct cause of the following exception:\n\n"
NVMAP = "NvMapMemAllocInternalTagged: 1075072515 error 12\n"
NO_HOSTNAME = "[W] Warning: Unable to resolve hostname to a (local) address.\n"
NO_SYMBOL = "undefined symbol: _ZN3c104cuda9SetDeviceEi"


def raised(error, source="f()"):
    frame = f'  File "a.py", line 1, in f\n    {source}\n'
    return f"Traceback (most recent call last):\n{frame}{error}\n"


def said(output, end="exited with 1"):
    found = diagnose_failure(output, end)
    return found and f"{found.cause}. {found.fix}"


@pytest.mark.parametrize(
    ("error", "texts"),
    [
        (f"{CONDA}/{LIBSTDCXX.format(TORCH_CPU)}", [f"{TORCH_CPU} needs", f"and {CONDA}/libstd"]),
        (f"/lib/aarch64-linux-gnu/{LIBSTDCXX.format(TORCH_CPU)}", ["newer Ubuntu"]),
        (f"/usr/lib/{LIBSTDCXX.format(CONDA + '/libicuuc.so.75')}", ["in place of conda's"]),
        (f"/v/flash_attn_2_cuda.cpython-310.so: {NO_SYMBOL}", ["extension /v/flash_attn_2_cuda"]),
        (f"/v/torch/lib/libtorch_python.so: {NO_SYMBOL}", ["hides torch's"]),
        ("module 'torch.distributed' has no attribute 'ReduceOp'", ["without torch.distributed"]),
        ("Distributed package doesn't have NCCL built in", ["script asked", "ddp_backend", "DDPS"]),
        ("unable to write to file </torch_1_2_3>: No space left on device (28)", ["/dev/shm, "]),
    ],
)
def test_the_error_is_read_closely(error, texts):
    assert [text for text in texts if text not in said(raised(f"ImportError: {error}"))] == []


@pytest.mark.parametrize(
    "output",
    [
        raised("AttributeError: module 'torch.distributed' has no attribute 'all_reduec'"),
        raised("ImportError: cannot import name 'DeviceMesh' from 'torch.distributed'"),
        raised("ImportError: /v/fast.so: undefined symbol: PyFloat_Pack8"),
        f"{NUMPY}\n{raised('KeyError: 3')}",
        f"{raised('OSError: [Errno 98] Address already in use')}retrying\n{raised('KeyError: 3')}",
        NVMAP + raised("KeyError: 'img'", "x = alloc(batch['img']).cuda()"),
        NVMAP + raised("RuntimeError: Expected all tensors on one device, found cuda:0 and cpu"),
        NVMAP + raised("RuntimeError: CUDA error: device-side assert triggered"),
        NO_HOSTNAME + raised("NameError: name 'requests' is not defined", "get(url, timeout=5)"),
        raised("NameError: name 'pid' is not defined", "os.kill(pid, signal.SIGKILL)"),
        "git@example.org: Permission denied (publickey).",
        raised("RuntimeError: CUDA out of memory") + "one more epoch\n" * 40,
        f"a.py:1: UserWarning: Failed to load '/v/image.so: {NO_SYMBOL}'\n  warn(\nno such model",
    ],
)
def test_an_unknown_error_does_not_get_the_cure_of_a_near_one(output):
    assert said(output) is None


@pytest.mark.parametrize("signature", SIGNATURES, ids=lambda each: each.example[:40])
def test_no_earlier_message_explains_an_unrelated_end(signature):
    assert said(f"{signature.example}\n{raised('KeyError: 3')}") is None
    assert "the process was killed" in said(signature.example, "was killed by SIGKILL")


@pytest.mark.parametrize(
    ("output", "text"),
    [
        (f"{NUMPY}\n{raised('RuntimeError: Numpy is not available')}", "built for NumPy 1"),
        (
            "NvMapMemAllocInternalTagged: 1075072515 error 12\n"
            + raised("RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED"),
            "shares the node's RAM",
        ),
        (
            raised("RuntimeError: DataLoader worker (pid 9) is killed by signal: Killed. ")
            + CHAINED
            + raised("RuntimeError: DataLoader worker (pid(s) 9) exited unexpectedly"),
            "num_workers",
        ),
        (
            raised("RuntimeError: CUDA out of memory")
            + "E0101 12:00:00.0 1 api.py:869] failed (exitcode: 1) local_rank: 0\n"
            + raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "),
            "shares the node's RAM",
        ),
    ],
)
@pytest.mark.parametrize("prefix", ["", "[rank1]: "])
def test_what_led_to_the_last_error_counts(output, text, prefix):
    assert text in said("".join(prefix + line for line in output.splitlines(keepends=True)))


def extension_found(site: Path, **packages: dict[str, str | bytes]):
    files = standins.torch_files() | {
        "torch/lib/libc10.so": standins.shared_library("libc10.so", "_ZN3c103newE")
    }
    for name, own in packages.items():
        info = f"{name}-1.0.dist-info"
        files |= own | {f"{info}/RECORD": "".join(f"{path},,\n" for path in own)}
        files[f"{info}/METADATA"] = f"Name: {name}\nVersion: 1.0\n\nLayers for PyTorch."
    for path, content in files.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    code = Path(child_scripts.__file__).read_text()
    code += "import torch; found = {}; try_extensions(found.update, 'cpu'); print(found)"
    env = {"PYTHONPATH": str(site), "PATH": os.defpath}
    printed = subprocess.check_output([sys.executable, "-SB", "-"], input=code.encode(), env=env)
    return extension_problem({"version": "2.8.0", **literal_eval(printed.decode())})


def test_a_torchvision_that_only_warns_is_a_failure(tmp_path):
    code = f"import warnings; warnings.warn('Failed to load: /v/image.so: {NO_SYMBOL}')"
    problem = extension_found(tmp_path, torchvision={"torchvision/__init__.py": code})
    assert problem.message == "torchvision 1.0 was built for another torch than 2.8.0"
    assert "image.so" in problem.evidence and str(tmp_path) in problem.evidence


def test_a_torchvision_with_another_fault_is_not_called_mismatched(tmp_path):
    problem = extension_found(tmp_path, torchvision={"torchvision/__init__.py": "import PIL"})
    assert problem.message == "torchvision 1.0 does not work with torch 2.8.0"
    assert "No module named 'PIL'" in problem.evidence and "knows no cause" in problem.hint


def test_any_other_extension_fails_unless_one_of_its_libraries_fits(tmp_path):
    def using(symbol):
        code = f"*p; extern int {symbol}; int *p = &{symbol}"
        return standins.shared_library("e.so", code, ("libc10.so",))

    old, new = using("_ZN3c103oldE"), using("_ZN3c103newE")
    both = {"good/old.so": old, "good/new.so": new}
    assert extension_found(tmp_path, good=both) is None
    problem = extension_found(tmp_path, mmcv={"mmcv/_ext.so": old})
    assert problem.message == "mmcv 1.0 was built for another torch than 2.8.0"
    assert "_ext.so: undefined symbol: _ZN3c103oldE" in problem.evidence
