"""What `clean` takes for jetfleet's own, and what for the user's. No node is needed."""

import os
import py_compile
from types import SimpleNamespace

import pytest

from jetfleet.fleet.python.location import python_spec
from jetfleet.node.build import install
from jetfleet.node.clean.builds import remove_versions
from jetfleet.node.clean.venvs import find_pythons, release_venv, remove_venv
from jetfleet.node.lib import pythons, scratch
from jetfleet.node.python import installed, receipt, venv
from jetfleet.node.pytorch.libraries import preload_libraries
from jetfleet.node.swap import fstab

NODE = SimpleNamespace(progress=lambda text: None)


def apply(changes):
    for change in changes:
        change.apply()


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("own", [[], ["mpi/lib/mine"]])
def test_an_installed_build_goes_and_the_users_files_stay_at_their_path(tmp_path, own):
    prefix = tmp_path / "mpi"
    for version in ("old", "new"):
        folder = install.store_of(prefix) / version
        (folder / "lib").mkdir(parents=True)
        (folder / "lib/libmpi").write_text("1")
        install.RECEIPT_FORMAT.write(folder / install.RECEIPT, {"files": {"lib/libmpi": 1}})
    prefix.symlink_to(".mpi.jetfleet/new")
    for name in own:
        (tmp_path / name).write_text("mine")
    apply(remove_versions(NODE, prefix=prefix, everything=False))
    assert (prefix / "lib/libmpi").exists() and not (folder.parent / "old").exists()
    for _ in range(2):
        apply(remove_versions(NODE, prefix=prefix, everything=True))
        assert files_in(tmp_path) == own and len(list(tmp_path.iterdir())) == len(own)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# mine\n[global]\ntimeout = 7\n",
        "[install]\nconstraint = /mine.txt\nno-binary = numpy\n",
        "[install]\nuser = no\n",
    ],
)
def test_a_pip_configuration_is_as_it_was_before_the_guard(tmp_path, text):
    (tmp_path / "pip.conf").write_text(text)
    apply(venv.guard_venv(NODE, venv=tmp_path, constraints=["torch==2"], protected=["torch"]))
    left = venv.unguarded(tmp_path, (tmp_path / "pip.conf").read_text())
    assert sorted(left.splitlines()) == sorted(text.splitlines())


@pytest.mark.parametrize(("text", "is_ours"), [("", True), ("/swap none swap sw 0 0\n", False)])
def test_a_swap_file_that_the_user_had_listed_is_not_ours(text, is_ours):
    assert fstab.has_our_entry(fstab.with_entry(text, "/swap"), "/swap") == is_ours


@pytest.mark.parametrize(("seconds_later", "stays"), [(1, False), (600, True)])
def test_a_venv_whose_activate_was_edited_stays(tmp_path, seconds_later, stays):
    (tmp_path / "v/bin").mkdir(parents=True)
    for name, written in [("pyvenv.cfg", 0), ("bin/activate", seconds_later)]:
        (tmp_path / "v" / name).write_text("text")
        os.utime(tmp_path / "v" / name, (written, written))
    apply(remove_venv(NODE, venv=tmp_path / "v"))
    assert (tmp_path / "v").exists() == stays


@pytest.fixture
def site(tmp_path):
    """That of the venv tmp_path/v, with a torch from a board and all that apply adds to it."""
    site = tmp_path / "v/lib/python3.10/site-packages"
    (info := site / "torch-2.8.0.dist-info").mkdir(parents=True)
    record = f"{info.name}/WHEEL,,\n{info.name}/RECORD,,\n"
    (info / "RECORD").write_text(record)
    (info / "WHEEL").write_text("Tag: cp310-cp310-linux_aarch64\n")
    receipt.write(tmp_path / "v", {"torch": {"record": installed.fingerprint(record)}})
    apply(preload_libraries(NODE, site=site, paths=["libcudss.so"]))
    py_compile.compile(site / "jetfleet_libuv.py")
    apply(venv.guard_venv(NODE, venv=tmp_path / "v", constraints=["torch"], protected=["torch"]))
    return site


@pytest.mark.parametrize("own", [[], ["jetfleet_mine.py"]])
def test_a_venv_with_a_torch_from_a_board_goes_unless_it_has_the_users_file(tmp_path, site, own):
    for name in own:
        (site / name).touch()
    apply(remove_venv(NODE, venv=tmp_path / "v"))
    assert (tmp_path / "v").exists() == bool(own)


def test_what_an_interrupted_apply_left_in_a_venv_is_not_the_users(tmp_path, site):
    folder = tmp_path / "v"
    (folder / "bin").mkdir()
    receipt.write_pending(site, receipt.read(folder), ["bin/dropped"])
    draft = scratch.name_beside(str(folder / "pip.conf"))
    for path in (draft, "bin/dropped", site / "jetfleet-image.pth.new"):
        (folder / path).touch()
    apply(remove_venv(NODE, venv=folder))
    assert not folder.exists()


def test_a_venv_that_stays_loses_the_hooks_for_torch(tmp_path, site):
    apply(release_venv(NODE, venv=tmp_path / "v"))
    assert files_in(site) == ["torch-2.8.0.dist-info/RECORD", "torch-2.8.0.dist-info/WHEEL"]


def test_the_other_inventories_that_use_a_venv_are_found(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    used = {f"{tmp_path}/.venvs/jetfleet/bin": pythons.Python(inventories=["/a.yaml", "/b.yaml"])}
    (tmp_path / pythons.FILE).parent.mkdir(parents=True)
    (tmp_path / pythons.FILE).write_text(pythons.Pythons(used).text())
    found = find_pythons(NODE, python=python_spec(None), inventory="/a.yaml", everything=True)
    assert found["shared_with"] == ["/b.yaml"]
