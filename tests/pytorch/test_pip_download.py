"""The simulator's download patches a private name inside pip. This fails if pip stops using it."""

import os

import pytest
from pytorch import standins

from jetfleet.sim import wheels

REQUIRES = ['old; python_version < "3.7"', 'new; python_version >= "3.7"']


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder of wheels, and a pip that has no settings of this machine's."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    standins.wheel(tmp_path / "index", "app-1-py3-none-any.whl", requires=REQUIRES)
    for name in ("old", "new"):
        standins.wheel(tmp_path / "index", f"{name}-1-py3-none-any.whl")
    return tmp_path / "index"


def test_markers_are_read_for_the_node_and_not_for_the_controller(index, tmp_path):
    wheels.download(["app"], "3.6", tmp_path / "out", "--no-index", f"--find-links={index}")
    assert sorted(path.name[:3] for path in (tmp_path / "out").iterdir()) == ["app", "old"]
