"""Hugging Face's real Accelerate trains one model across the nodes, however it is started."""

import re

import pytest
from launch.libraries import VARIABLES, fleet_with_libraries

pytestmark = pytest.mark.slow(wheels=False)

TRAIN = """
import os, torch
from accelerate import Accelerator
accelerator = Accelerator()
torch.manual_seed(int(os.environ["NODE_RANK"]))
model = torch.nn.Linear(2, 1)
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1))
accelerator.backward(model(torch.rand(4, 2)).sum())
optimizer.step()
weights = sum(each.sum().item() for each in model.parameters())
print(accelerator.num_processes, "processes, weights", weights)
accelerator.end_training()
"""
# As `accelerate config` writes it on somebody's laptop.
CONFIG = """
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
machine_rank: 0
num_machines: 1
num_processes: 4
mixed_precision: 'no'
use_cpu: false
"""


@pytest.fixture(scope="module")
def fleet(make_module_fleet):
    fleet = fleet_with_libraries(make_module_fleet)
    fleet.write("code/train.py", TRAIN)
    fleet.write("code/laptop.yaml", CONFIG)
    fleet.write("code/train.sh", "accelerate launch train.py\n")
    fleet.nodes_file = fleet.inventory(VARIABLES)
    return fleet


@pytest.mark.parametrize(
    "words",
    [
        "--torch -- train.py",
        "-- accelerate launch train.py",
        "-- accelerate launch --config_file laptop.yaml train.py",
        "-- sh train.sh",
        "-- python -m torch.distributed.run train.py",
    ],
)
def test_the_nodes_train_one_model(fleet, words):
    result = fleet.jetfleet("run", fleet.nodes_file, "--push", "code", *words.split(), timeout=300)
    assert result.rc == 0, result
    assert len(set(re.findall(r"\| 2 processes, weights (\S+)", result.stdout))) == 1, result
    assert "1 processes" not in result.stdout


def test_a_script_cannot_start_it_inside_torchrun(fleet):
    words = ["--torch", "--push", "code", "--", "sh", "train.sh"]
    result = fleet.jetfleet("run", fleet.nodes_file, *words, timeout=300)
    assert result.rc == 2 and "leave out --torch" in result.stderr, result
