"""The examples of docs/recipes.md on real nodes, with the real libraries."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from launch.libraries import VARIABLES, fleet_with_libraries
from support import assets
from support.process import wait_until

pytestmark = pytest.mark.slow(wheels=False)

ROOT = Path(__file__).parents[2]
RECIPES = ROOT / "examples/recipes"


@pytest.fixture(scope="module")
def fleet(make_module_fleet):
    fleet = fleet_with_libraries(make_module_fleet)
    shutil.copytree(RECIPES, fleet.project / "examples/recipes")
    fleet.write("inventories/lab.yaml", fleet.inventory(VARIABLES).read_text())
    return fleet


def commands(example):
    """Return the jetfleet commands of the example's docstring."""
    lines = re.findall(r"^jetfleet (.*)", (RECIPES / example).read_text(), re.MULTILINE)
    return [line.split() for line in lines]


def follow(fleet, example):
    output = ""
    for words in commands(example):
        result = fleet.jetfleet(*words)
        assert result.rc == 0, result
        output += result.stdout
    return output


def answers(text):
    return [float(each) for each in re.findall(r"the model answers (\S+)", text)]


@pytest.mark.parametrize("library", ["accelerate", "trainer", "lightning"])
def test_the_nodes_train_one_model(fleet, library):
    output = follow(fleet, f"with_{library}.py")
    found = re.findall(r"^(\S+) +\|.*2 ranks, the weights add up to (\S+)", output, re.MULTILINE)
    assert {nodes for nodes, _ in found} in ({"orin01", "orin02"}, {"orin[01-02]"}), output
    (total,) = {float(total) for _, total in found}
    assert total == pytest.approx(4, abs=0.05)


def test_a_sharded_checkpoint_loads_without_the_cluster(fleet):
    (trained,) = set(answers(follow(fleet, "fsdp.py")))
    for node, other in zip(fleet, "10", strict=True):
        assert not node.exists(f"{node.home}/jetfleet-work/recipes/checkpoint/__{other}_0.distcp")
    site_packages = next(assets.torch_mount().source.glob("lib/*/site-packages"))
    command = [sys.executable, "examples/recipes/fsdp.py", "checkpoint"]
    loaded = fleet.run(*command, env={"PYTHONPATH": str(site_packages)})
    assert answers(loaded.stdout) == [pytest.approx(trained, abs=2e-4)], loaded


def test_a_split_model_answers_as_the_whole_one_does(fleet):
    output = follow(fleet, "split_model.py")
    assert "layers 0 to 5" in output and "layers 6 to 11" in output
    script = "jetfleet-work/recipes/split_model.py"
    whole = fleet[0].run(f"cd; {assets.TORCH_PYTHON} {script}", user=fleet[0].user, timeout=300)
    assert answers(output) == answers(whole.stdout) != []


def test_stacks_finds_the_rank_that_hangs(fleet):
    start, stacks, stop = commands("hang.py")
    assert fleet.jetfleet(*start).rc == 0
    for node in fleet:
        log = f"{node.home}/.local/state/jetfleet/jobs/hang/log"
        wait_until(lambda n=node, f=log: "step 2" in n.read(f), "it hangs", 300)
    shown = fleet.jetfleet(*stacks)
    print(shown.output)
    assert "in all_reduce" in shown.stdout, shown
    last = "The odd one out is rank 1 on orin02, in next_batch at hang.py:15."
    assert shown.stdout.splitlines()[-1] == last and last in (ROOT / "docs/recipes.md").read_text()
    assert "was stopped" in fleet.jetfleet(*stop).stdout
