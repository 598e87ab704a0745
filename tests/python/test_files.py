"""Requirements files, source archives, locks and build errors as text. Nothing is resolved."""

import codecs
from pathlib import Path

import pytest
from packaging.pylock import Pylock
from packaging.version import Version
from python.bench import JP4, JP6
from pytorch import standins

from jetfleet.errors import InputError, JetfleetError
from jetfleet.fleet.python.build_failures import explain_build
from jetfleet.fleet.python.lockfile import Environment, Lock, read_lock
from jetfleet.fleet.python.origin import Kind, Origin, Resolved
from jetfleet.fleet.python.project import SourceProject
from jetfleet.fleet.python.requirements_file import read_requirements, read_toml
from jetfleet.fleet.python.settings import RequirementsFile

SHA, COMMIT = "ab" * 32, "cd" * 20
TEXT = f"""\
# Größe
--extra-index-url https://me:${{TOKEN}}@host/simple
-r sub\\more.txt
-c sub/bounds.txt
Scikit_Learn[all] >= 1.0  # why
six==1.16.0 \\
    --hash=sha256:{SHA}
old; python_version < "3.7"
-e git+https://me:pw@host/a.git@v1#egg=tool&subdirectory=py
named @ https://host/n-1.tar.gz ; sys_platform == "linux"
"""


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("cp1252"),
    ],
)
def test_a_file_reads_as_in_pip_however_it_was_saved(tmp_path, monkeypatch, save):
    monkeypatch.setenv("TOKEN", "t0ken")
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/more.txt").write_bytes(save("../w/b-1-py3-none-any.whl\n"))
    (tmp_path / "sub/bounds.txt").write_bytes(save("scipy<2"))
    (tmp_path / "r.txt").write_bytes(save(TEXT))
    standins.wheel(tmp_path / "w", "b-1-py3-none-any.whl")
    found = read_requirements(tmp_path / "r.txt")
    assert found.for_node(JP6.markers).describe(tmp_path) == [
        *("b @ w/b-1-py3-none-any.whl", "named @ https://host/n-1.tar.gz"),
        *("scikit-learn[all]>=1.0", "six==1.16.0"),
        *("tool @ git+https://host/a.git@v1#subdirectory=py", "constraint scipy<2"),
    ]
    assert "old" in found.for_node(JP4.markers).describe(tmp_path)
    assert found.hashes_of("six") == {SHA}
    assert found.options == {"extra-index-url": ["https://me:t0ken@host/simple"]}


def test_options_on_a_requirements_line_count_as_in_pip(tmp_path):
    (tmp_path / "setup.py").touch()
    (tmp_path / "r.txt").write_text(
        "torch --index-url https://host/whl/cu118\na --pre -f wheels -r absent.txt -e absent\n"
        "b --no-binary b\nc --all-releases c\n--no-index -e .\n"
    )
    found = read_requirements(tmp_path / "r.txt")
    assert found.describe(tmp_path) == [".", "a", "b", "c", "torch"]
    assert found.options == {"no-binary": ["b"], "all-releases": ["c"]}


def test_every_bad_line_is_named(tmp_path):
    lines = {
        "numpy=1.2": "is not a requirement",
        "-r r.txt": "includes itself",
        "-r absent.txt": "there is no",
        "--index_url x": "Did you mean '--index-url'",
        "a --hash=md5:1": "--hash takes sha256",
        f"a --hash=sha512:{SHA}": "sha512 has 128 hexadecimal digits",
        "git+https://me:pass/word@host/a.git": "need %-encoding",
        "-e .": "has no pyproject.toml or setup.py",
    }
    (tmp_path / "r.txt").write_text("\n".join(lines))
    with pytest.raises(InputError) as caught:
        read_requirements(tmp_path / "r.txt")
    for number, (problem, text) in enumerate(
        zip(caught.value.problems, lines.values(), strict=True), 1
    ):
        assert problem.location.line == number and text in problem.message


def test_a_bad_file_stops_the_run_before_any_task(stage):
    stage.write("requirements.txt", "scipy\nnumpy=1\n")
    played = stage.tasks("- torch_install: {}", "-e", "python_requirements=requirements.txt")
    (error,) = played.json["errors"]
    assert (played.rc, error["file"], error["line"]) == (1, "requirements.txt", 2)


def test_a_pyproject_gives_its_dependencies_and_the_chosen_extras(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "p"\nrequires-python = ">=3.8"\ndependencies = ["a>1"]\n'
        '[project.optional-dependencies]\nall = ["p[train]"]\ntrain = ["b"]\ndocs = ["c"]\n'
    )
    found = RequirementsFile("pyproject.toml[all]").read(tmp_path.joinpath)
    assert found.for_node(JP6.markers).describe(tmp_path) == ["a>1", "b"]
    with pytest.raises(JetfleetError, match=r"requires Python >=3\.8, and the node has 3\.6"):
        found.for_node(JP4.markers)
    with pytest.raises(InputError, match="no extra 'trian'"):
        RequirementsFile("pyproject.toml[trian]").read(tmp_path.joinpath)


def test_a_lock_is_a_standard_one_and_reads_back_whole(tmp_path):
    def package(name, kind, location, **details):
        version = None if kind is Kind.FOLDER else Version("1")
        return Resolved(name, version, Origin(kind, location, **details))

    shared = [
        package("a", Kind.WHEEL, "https://host/a-1-py3-none-any.whl", sha256=SHA),
        package("b", Kind.SDIST, f"{tmp_path}/sources/b-1.tar.gz", sha256=SHA),
        package("c", Kind.GIT, "https://host/c.git", revision="v1", commit=COMMIT),
        package("d", Kind.FOLDER, f"{tmp_path}/d"),
    ]
    environments = [
        Environment(str(node), ["a"], ["numpy<2"], {"torch": "1"}, [*shared, torch])
        for node in (JP6, JP4)
        for torch in [package("torch", Kind.WHEEL, f"https://host/{node.abi}.whl", sha256=SHA)]
    ]
    lock = Lock(tmp_path / "pylock.lab.toml", environments, {"org/model": COMMIT})
    assert [lock.write(), lock.write()] == [True, False]
    assert len(Pylock.from_dict(read_toml(lock.path)).packages) == 6
    # As git on Windows checks it out.
    lock.path.write_bytes(lock.path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_lock(lock.path) == lock and not lock.write()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<<<<<<< HEAD\n", "not valid TOML"),
        ("lock-version = '1.0'\npackages = []\n", "not a lock as `jetfleet lock` writes it"),
        ("[tool.jetfleet]\nformat = 99\n", "has format 99"),
    ],
)
def test_a_bad_lock_is_refused(tmp_path, text, message):
    (tmp_path / "pylock.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_lock(tmp_path / "pylock.toml")


def test_a_setup_py_gets_what_it_uses_without_declaring(tmp_path):
    script = b"from torch.utils import cpp_extension\nsetup(setup_requires=['cffi>=1'])"
    files = {"top/py/setup.py": script, "top/py/op.cu": b"", "top/setup.py": b""}
    path = standins.archive(tmp_path / "a.tar.gz", files)
    found = SourceProject.read(path, "py")
    assert {"setuptools", "wheel", "torch", "cffi>=1"} <= {*found.requires} and found.has_cpp
    with pytest.raises(JetfleetError, match=r"has no pyproject\.toml"):
        SourceProject.read(Path(path), "docs")


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("a.c:9:10: fatal error: portaudio.h: No such file or directory", "Add portaudio19-dev"),
        ("a.c:9:10: fatal error: openssl/ssl.h: No such file or directory", "Add libssl-dev"),
        ("a.c:9:10: fatal error: rare.h: No such file or directory", "apt-file search rare.h"),
        ("/usr/bin/ld: cannot find -lrare: No such file", "apt-file search librare.so"),
        ("error: command 'aarch64-linux-gnu-gcc' failed: No such file", "Add build-essential"),
        ("Error: pg_config executable not found.", "Add libpq-dev"),
        ("a.c:9:10: fatal error: NvInfer.h: No such file", "Add tensorrt to `jetpack_components`"),
        ("/bin/sh: 1: nvcc: not found", "Add cuda to `jetpack_components`"),
        ("error: can't find Rust compiler", "Add cargo"),
        ("ModuleNotFoundError: No module named 'cffi'", "`python_build_packages`"),
    ],
)
def test_what_a_build_lacks_is_named_with_its_package(output, text):
    error = JetfleetError("the build failed", evidence=output, hint="Fix it. The log is x.")
    hint = explain_build(error).problem.hint
    assert text in hint and hint.endswith("The log is x.")
