"""Names what a package's build lacked, and the package that provides it."""

from __future__ import annotations

import re

from jetfleet.errors import JetfleetError, Problem
from jetfleet.fleet.jetson.cuda import how_to_add

# Ubuntu's package -> the headers, libraries, pkg-config names and programs that builds look for.
_PROVIDERS = {
    "build-essential": "gcc cc g++ c++ make cc1plus stdio.h",
    "cargo": "cargo rustc",
    "cmake": "cmake",
    "gfortran": "gfortran",
    "git": "git",
    "pkg-config": "pkg-config",
    "swig": "swig",
    "python3-dev": "Python.h pyconfig.h",
    "linux-libc-dev": "linux/",
    "libaio-dev": "libaio.h -laio",
    "libasound2-dev": "alsa/ -lasound",
    "libavformat-dev libavdevice-dev": "libavformat libavcodec libavutil libavformat/ libavcodec/",
    "libboost-dev": "boost/",
    "libbz2-dev": "bzlib.h -lbz2",
    "libcairo2-dev": "cairo cairo.h",
    "libcap-dev": "sys/capability.h",
    "libcurl4-openssl-dev": "curl/ curl-config",
    "libdbus-1-dev": "dbus-1 dbus/",
    "libeigen3-dev": "Eigen/",
    "libffi-dev": "ffi.h libffi -lffi",
    "libfreetype6-dev": "ft2build.h freetype2",
    "libgeos-dev": "geos_c.h geos-config",
    "libgirepository1.0-dev": "gobject-introspection-1.0",
    "libgl1-mesa-dev": "GL/ -lGL",
    "libgmp-dev": "gmp.h -lgmp",
    "libhdf5-dev": "hdf5.h hdf5 H5public.h -lhdf5",
    "libjpeg-dev": "jpeglib.h jpeg -ljpeg",
    "libkrb5-dev": "krb5.h krb5-config",
    "liblzma-dev": "lzma.h -llzma",
    "libmysqlclient-dev": "mysql.h mysql_config",
    "libnuma-dev": "numa.h -lnuma",
    "libopenblas-dev": "cblas.h openblas -lopenblas -lblas -llapack",
    "libopenmpi-dev": "mpi.h mpicc",
    "libpng-dev": "png.h libpng -lpng",
    "libpq-dev": "libpq-fe.h pg_config pg_config.h",
    "libsdl2-dev": "SDL.h sdl2-config",
    "libsndfile1-dev": "sndfile.h",
    "libsqlite3-dev": "sqlite3.h",
    "libssl-dev": "openssl/ -lssl -lcrypto",
    "libsystemd-dev": "systemd/ libsystemd",
    "libudev-dev": "libudev.h",
    "libusb-1.0-0-dev": "libusb.h libusb-1.0/ libusb-1.0",
    "libx11-dev": "X11/",
    "libxml2-dev": "libxml/ xml2-config",
    "libxslt1-dev": "libxslt/ xslt-config",
    "libyaml-dev": "yaml.h",
    "libzmq3-dev": "zmq.h",
    "portaudio19-dev": "portaudio.h",
    "unixodbc-dev": "sql.h",
    "zlib1g-dev": "zlib.h zlib -lz",
}
_PACKAGE_OF = {name: package for package, names in _PROVIDERS.items() for name in names.split()}
# Through apt, these could bring a newer JetPack and its bootloader.
_COMPONENT_OF = {
    **dict.fromkeys(("nvcc", "cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "-lcudart"), "cuda"),
    **dict.fromkeys(("cudnn.h", "-lcudnn"), "cudnn"),
    **dict.fromkeys(("NvInfer.h", "-lnvinfer"), "tensorrt"),
}
_LACKS = (
    ("the header", r"fatal error: '?([\w./+-]+)'?(?:: No such file| file not found)"),
    ("the library", r"cannot find (-l[\w.+-]+)"),
    ("the library", r"(?:No package|[Dd]ependency|Package) ['\"]([\w.+-]+)['\"].* found"),
    ("the library", r"headers or library files could not be found for (\w+)"),
    ("the program", r"command '(?:\S*/)?(?:\w+-linux-gnu-)?([\w.+-]+)' failed: No such file"),
    ("the program", r"(?:unable to|cannot) execute '(?:\S*/)?(?:\w+-linux-gnu-)?([\w.+-]+)'"),
    ("the program", r"([\w.+-]+)(?:: (?:command )?not found| executable not found)"),
)
_RUST = re.compile(r"can't find Rust compiler|Cargo, the Rust package manager|Rust not found")
_MODULE = re.compile(r"No module named '(\w+)|No matching distribution found for ([\w.-]+)")
_AS_APT = "Add {} to `python_apt_packages`, which installs it on every node."


def explain_build(error: JetfleetError) -> JetfleetError:
    """Return the error of a failed build, with what it lacked if its output tells."""
    problem = error.problem
    if not (cause := _cause(problem.evidence)):
        return error
    log = "".join(problem.hint.partition("The log is")[1:])
    return JetfleetError(
        f"{problem.message}: {cause.message}",
        evidence=problem.evidence,
        hint=f"{cause.hint} {log}".strip(),
    )


def _cause(output: str) -> Problem | None:
    if _RUST.search(output):
        return Problem("it lacks a Rust compiler", _AS_APT.format("cargo"))
    for kind, pattern in _LACKS:
        if found := re.search(pattern, output):
            name = found[1]
            if part := _COMPONENT_OF.get(name):
                return Problem(f"it lacks {kind} {name}, of JetPack's {part}", how_to_add(part))
            package = _PACKAGE_OF.get(name) or _PACKAGE_OF.get("".join(name.partition("/")[:2]))
            if package:
                return Problem(f"it lacks {kind} {name}, of {package}", _AS_APT.format(package))
            file = f"lib{name[2:]}.so" if name.startswith("-l") else name
            search = f"the package that `apt-file search {file}` names"
            return Problem(f"it lacks {kind} {name}", _AS_APT.format(search))
    if found := _MODULE.search(output):
        return Problem(
            f"it uses {found[1] or found[2]} without declaring so",
            "Add the package that has it to `python_build_packages`.",
        )
    return None
