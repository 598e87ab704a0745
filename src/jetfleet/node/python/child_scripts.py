"""Functions that run inside the Python being examined, so they import nothing of jetfleet."""

import glob
import importlib
import importlib.util
import math
import os
import re
import subprocess
import sys
import sysconfig
import traceback
import warnings
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Tuple

Report = Callable[..., None]

_METADATA_FILES = ("METADATA", "PKG-INFO", "EGG-INFO/PKG-INFO")
_COMPANIONS = ("torchvision", "torchaudio")
# How the loader says that a library wants something of torch which this torch lacks.
_NEEDS_OTHER_TORCH = re.compile(
    r"undefined symbol: (_Z[A-Z]*(3c10|2at|5torch|6caffe2)|aoti_torch_|torch_)\w*"
    r"|lib(torch|c10)(_\w+)?\.so => not found"
)


def describe_python(report: Report) -> None:
    """Report what decides which wheels fit, and the values of requirement markers (PEP 508)."""
    system = os.uname()
    version = "{}.{}.{}".format(*sys.version_info)
    try:
        glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    except (OSError, ValueError):
        glibc = ""
    report(
        abi="cp{}{}{}".format(sys.version_info[0], sys.version_info[1], sys.abiflags),
        glibc=glibc,
        prefix=sys.prefix,
        executable=os.path.realpath(sys.executable),
        include=sysconfig.get_path("include", "posix_prefix"),
        # Below 3.10 pip imports distutils, most of which Ubuntu keeps in a package of its own.
        lacks_distutils=sys.version_info < (3, 10) and not _can_find("distutils.cmd"),
        markers={
            "implementation_name": sys.implementation.name,
            "implementation_version": version,
            "os_name": os.name,
            "platform_machine": system.machine,
            "platform_python_implementation": "CPython",
            "platform_release": system.release,
            "platform_system": system.sysname,
            "platform_version": system.version,
            "python_full_version": version,
            "python_version": version.rpartition(".")[0],
            "sys_platform": sys.platform,
        },
    )


def list_packages(report: Report) -> None:
    """Report the Python, its `packages` and its `torch` build, without importing any of them."""
    describe_python(report)
    report(packages=read_packages(sys.path), torch=_torch_build())


def read_packages(search_path: Sequence[str]) -> Dict[str, Dict[str, Any]]:
    """Return each package's `version` and `requires`. The first of two with one name counts."""
    packages: Dict[str, Dict[str, Any]] = {}
    for name, version_in_name, path in find_metadata(search_path):
        headers = _metadata(path).partition("\n\n")[0]
        # A zipped egg tells its version only in its name.
        version = [*re.findall(r"(?m)^Version: *(\S+)", headers), version_in_name][0]
        if version:
            requires = re.findall(r"(?m)^Requires-Dist: *(.+)", headers)
            packages.setdefault(name, {"version": version, "requires": requires})
    return packages


def find_metadata(search_path: Sequence[str]) -> Iterator[Tuple[str, str, str]]:
    """Yield the normalised name, the version and the path that each metadata folder has."""
    for entry in filter(os.path.exists, search_path):
        # What cannot be listed cannot be imported either.
        is_listable = os.path.isdir(entry) and os.access(entry, os.R_OK)
        paths = [os.path.join(entry, e) for e in sorted(os.listdir(entry))] if is_listable else []
        # `setup.py install`, the usual way to torchvision on a Jetson, puts an egg on the path.
        for path in [entry] if entry.endswith(".egg") else paths:
            stem, kind = os.path.splitext(os.path.basename(path))
            if (kind in (".dist-info", ".egg-info") or path == entry) and stem[0] != "~":
                name, version = [*stem.split("-"), ""][:2]
                yield re.sub(r"[_.]+", "-", name).lower(), version, path


def find_outside_venv(report: Report, modules: List[str]) -> None:
    """Report the folder on the path that each module is in, leaving out the venv's own."""
    if sys.prefix != sys.base_prefix:
        sys.path[:] = [each for each in sys.path if not each.startswith(sys.prefix + "/")]
    for name in modules:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and spec.has_location:
            folder = os.path.dirname(spec.origin)
            report(**{name: os.path.dirname(folder) if spec.submodule_search_locations else folder})


def read_version(report: Report, module: str, folder: str) -> None:
    sys.path.insert(0, folder)
    report(version=str(importlib.import_module(module).__version__))


def import_each(report: Report, modules: List[str]) -> None:
    """Report which modules `failed`. Each gets a process of its own, since an import may crash."""
    failed = []
    for module in modules:
        child = os.fork()
        if not child:
            try:
                importlib.import_module(module)
            except BaseException:
                traceback.print_exc(limit=-2)
                sys.stderr.flush()
                os._exit(1)
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            failed.append(module)
    report(failed=failed)


def find_device(report: Report) -> None:
    """Report `has_accelerate`, and `has_gpu` if there is a torch.

    Importing torch takes seconds, so its build decides unless Accelerate needs the exact answer.
    """
    has_accelerate, build = _can_find("accelerate"), _torch_build()
    report(has_accelerate=has_accelerate)
    if build:
        is_gpu_build = bool(build["cuda"] or build["hip"])
        report(has_gpu=is_gpu_build)
        if is_gpu_build and has_accelerate:
            report(has_gpu=importlib.import_module("torch").cuda.is_available())


def exercise_torch(report: Report, use_cuda: bool, imports: List[str]) -> None:
    """Import and use torch. Each step is reported first, so that a crash can be blamed on it."""
    report(step="importing torch")
    torch = importlib.import_module("torch")
    report(version=str(torch.__version__), file=torch.__file__, cuda=torch.version.cuda)

    report(step="asking torch for its backends")
    distributed = importlib.import_module("torch.distributed")
    names = ("gloo", "mpi", "nccl") if distributed.is_available() else ()
    report(backends=[n for n in names if getattr(distributed, "is_{}_available".format(n))()])
    with open("/proc/self/maps") as maps:
        report(libmpi=next((line.split()[-1] for line in maps if "/libmpi.so" in line), None))

    if _can_find("numpy"):
        report(step="passing a tensor to NumPy")
        torch.ones(2).numpy()

    if use_cuda:
        compute(report, "cuda")
        report(gpu=torch.cuda.get_device_name(0))

    report(step="trying torch's extensions")
    try_extensions(report, "cuda" if use_cuda else "cpu")

    for name in imports:
        report(step="importing " + name, importing=name)
        _import_dotted(name)
    report(step="exiting", importing=None)


def compute(report: Report, device: str) -> None:
    """Check a result from each of cuBLAS, cuSOLVER, cuDNN and cuFFT.

    torch loads some of them only on first use, so a wheel that imports may still lack one.
    """
    torch = importlib.import_module("torch")

    def ones(*shape: int) -> Any:
        return torch.ones(*shape, device=device)

    checks: List[Tuple[str, Callable[[], Any], int]] = [
        ("a matrix product", lambda: ones(8, 8) @ ones(8, 8), 512),
        ("an inverse", lambda: torch.inverse(ones(8, 8).triu()), 1),
        ("a convolution", lambda: torch.conv2d(ones(1, 2, 8, 8), ones(2, 2, 3, 3)), 1296),
    ]
    # The module came with torch 1.7.
    if _can_find("torch.fft"):
        checks.append(("an FFT", lambda: importlib.import_module("torch.fft").fft(ones(8)).real, 8))
    for name, operation, expected in checks:
        report(step="computing {} on the GPU".format(name))
        total = operation().sum().item()
        if not math.isclose(total, expected, rel_tol=1e-3):
            sys.exit("the GPU computed {} in place of {}".format(total, expected))


def try_extensions(report: Report, device: str) -> None:
    """Report the first installed package whose compiled code does not work with this torch."""
    installed = {name: rest for name, *rest in reversed(list(find_metadata(sys.path)))}
    for name in _COMPANIONS:
        spec = importlib.util.find_spec(name)
        # One that was copied or built in place has no metadata.
        if spec and spec.origin and spec.has_location:
            installed.setdefault(name, ["", os.path.dirname(spec.origin)])
    installed.pop("torch", None)
    for name, (version, path) in sorted(installed.items()):
        if name in _COMPANIONS:
            report(step="importing " + name)
            error = _try_companion(name, device)
        else:
            # Not imported, since that may take minutes, or not load the compiled part at all.
            error = _link_error(path) if "torch" in _metadata(path).lower() else ""
        if error:
            folder = os.path.dirname(path)
            report(extension={"name": name, "version": version, "folder": folder, "error": error})
            return


def _try_companion(name: str, device: str) -> str:
    """Return the error, if any. torchvision only warns when its operators do not load."""
    torch, errors = importlib.import_module("torch"), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            module = importlib.import_module(name)
            if hasattr(module, "ops"):
                module.ops.nms(torch.ones(1, 4, device=device), torch.ones(1, device=device), 0.5)
            elif hasattr(module, "functional"):
                module.functional.lfilter(*(torch.ones(n, device=device) for n in (8, 2, 2)))
        except Exception as error:
            causes = filter(None, [error.__cause__, error])
            errors = ["{}: {}".format(type(each).__name__, each) for each in causes]
    said = filter(_NEEDS_OTHER_TORCH.search, (str(each.message) for each in caught))
    return "\n".join([*said, *errors])


def _link_error(path: str) -> str:
    """Return what the package's libraries lack of torch, unless one of them fits."""
    if path.endswith(".egg"):
        files = glob.glob(glob.escape(path) + "/**/*.so", recursive=True)
    else:
        names = re.findall(r"(?m)^([^,\n]+\.so),", _read(os.path.join(path, "RECORD")))
        files = [os.path.join(os.path.dirname(path), name) for name in names]
    own = os.path.join(os.path.dirname(str(sys.modules["torch"].__file__)), "lib")
    env = {**os.environ, "LD_LIBRARY_PATH": own + ":" + os.environ.get("LD_LIBRARY_PATH", own)}
    error = ""
    for file in files:
        # It resolves the symbols without running the library's code.
        ldd = subprocess.run(
            ["ldd", "-r", file], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env
        )
        said = ldd.stdout.decode(errors="replace")
        lacking = _NEEDS_OTHER_TORCH.search(said)
        if lacking:
            text = lacking.group().replace(" => not found", ": cannot open shared object file")
            error = error or "{}: {}".format(file, text)
        elif own + "/" in said:
            # Some packages have a library for each of several releases or devices.
            return ""
    return error


def _metadata(path: str) -> str:
    inside = (os.path.join(path, each) for each in _METADATA_FILES)
    return _read(next(filter(os.path.isfile, inside), path))


def _torch_build() -> Optional[Dict[str, Any]]:
    """Return what torch/version.py says, or None without a torch."""
    spec = importlib.util.find_spec("torch")
    if not (spec and spec.origin and spec.has_location):
        return None
    folder = os.path.dirname(spec.origin)
    text = _read(os.path.join(folder, "version.py"))
    values = dict(re.findall(r"(?m)^(\w+)(?::[^=\n]+)? *= *['\"]?([^'\"\n]*)", text))
    known = {name: value for name, value in values.items() if value != "None"}
    return {
        "folder": folder,
        "version": known.get("__version__"),
        "cuda": known.get("cuda"),
        "hip": known.get("hip"),
        # Not merely unknown, as it is when the file is missing.
        "cpu_only": values.get("cuda") == "None",
    }


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return "" if path.endswith(".egg") else file.read()
    except OSError:
        return ""


def _import_dotted(name: str) -> Any:
    """Import a module, or something in one."""
    first, *rest = name.split(".")
    found, path = importlib.import_module(first), first
    for part in rest:
        path += "." + part
        found = getattr(found, part) if hasattr(found, part) else importlib.import_module(path)
    return found


def _can_find(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:
        return False
