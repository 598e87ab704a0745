"""Real Open MPI, built with CUDA's headers on one node, under a real torch on three.

scripts/test --slow tests/openmpi               all three variants
scripts/test --slow tests/openmpi -k plain_4    only Open MPI 4.1

JETFLEET_TEST_BUILD_CACHE=FOLDER keeps the builds from one run to the next.
"""

import os

import pytest
from support import mpi_assets, sources

from jetfleet.sim.spec import Mount, NodeSpec

pytestmark = pytest.mark.slow(wheels=False)

CUDA_FLAG = "mca:mpi:base:param:mpi_built_with_cuda_support:value:"
# GCC 14 refuses what these releases' compilers only warned of.
QUICK_FLAGS = "CFLAGS=-O0 -fpermissive -Wno-error"
LENIENT_CXX = "CXX=g++ -w -fpermissive -include cstdint"
QUICK = [QUICK_FLAGS, "--disable-io-romio", "--disable-dependency-tracking"]

VARIANTS = {
    "plain_4": ("openmpi-4.1", "4.1.4", False),
    "ucx_4": ("openmpi-4.1", "4.1.4", True),
    "plain_5": ("openmpi-5.0", "5.0.7", False),
}

USERS_PROGRAM = """
import torch, torch.distributed as dist
dist.init_process_group("mpi")
total = torch.tensor([dist.get_rank() + 1.0])
dist.all_reduce(total)
maps = open("/proc/self/maps").read()
print(f"sum={total.item():.0f} ours={'/.openmpi.jetfleet/' in maps} ucx={'libucp.so' in maps}")
"""


def node_spec():
    cuda = mpi_assets.cuda()
    mounts = [Mount(cuda / name, f"/usr/local/cuda/{name}") for name in ("include", "lib64")]
    return NodeSpec(mounts=mounts)


def variables(variant):
    source, _, ucx = VARIANTS[variant]
    chosen = {
        "dist_backends": ["mpi"],
        "require_cuda": False,
        "swap_size": "keep",
        "torch_install": "existing",
        "torch_python": "/usr/bin/python3",
        "rendezvous_timeout": 600,
        "openmpi_tarball": str(sources.archive(source)),
        "openmpi_configure_args": QUICK,
    }
    if ucx:
        chosen["openmpi_ucx"] = True
        chosen["ucx_tarball"] = str(sources.archive("ucx"))
        chosen["ucx_configure_args"] = [QUICK_FLAGS, LENIENT_CXX, "--disable-numa"]
    return chosen


@pytest.mark.parametrize("variant", VARIANTS)
def test_one_node_builds_it_and_three_train_on_it(make_fleet, variant):
    _, version, ucx = VARIANTS[variant]
    fleet = make_fleet(*[node_spec()] * 3, root=mpi_assets.root())
    kept = os.environ.get("JETFLEET_TEST_BUILD_CACHE")
    env = {"JETFLEET_CACHE_DIR": kept} if kept else {}
    inventory = fleet.inventory(variables(variant))

    first = fleet.jetfleet("apply", inventory, env=env, timeout=4 * 3600)
    print(first.stdout)
    assert first.rc == 0, first
    builders = [node for node in fleet if node.exists(f"{node.home}/.cache/jetfleet/builds")]
    assert builders == [fleet[0]] or (kept and not builders)
    report = " ".join(first.stdout.split())
    assert "3 ranks passed all_reduce, broadcast, send/recv and a DDP step over mpi" in report
    assert f"/opt/openmpi/lib/libmpi.so.40 (Open MPI {version}, built with CUDA" in report

    for node in fleet:
        assert CUDA_FLAG + "true" in fleet.ssh(node, "ompi_info --parsable --all").stdout
        assert CUDA_FLAG + "false" in node.run("/usr/bin/ompi_info --parsable --all").stdout
        assert node.exists("/opt/openmpi/lib/libmpi_cxx.so.40") == version.startswith("4")
        node.wait_until_idle()
        node.write(f"{node.home}/job.py", USERS_PROGRAM, user=node.user)

    plain = fleet.ssh(fleet[1], "mpirun --hostfile ~/.config/jetfleet/hostfile python3 job.py")
    assert plain.rc == 0, plain
    assert plain.stdout.count(f"sum=6 ours=True ucx={ucx}") == 3, plain

    again = fleet.jetfleet("apply", inventory, "--json", env=env, timeout=1800)
    assert again.rc == 0, again
    assert [counts["changed"] for counts in again.json["hosts"].values()] == [0, 0, 0]
