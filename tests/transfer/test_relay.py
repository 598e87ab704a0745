"""Large files go from node to node, on real nodes with the cluster's keys."""

import contextlib
import hashlib
import random
import signal
import time

import pytest
from pytorch.tripwires import received_bytes
from support import assets
from support.links import controller_traffic, shape
from support.process import wait_until

from jetfleet.sim.spec import NodeSpec

MB = 1 << 20
SPOOLS = "/home/jetson/.cache/jetfleet/incoming"


@pytest.fixture(scope="module")
def cluster(make_module_fleet):
    fleet = make_module_fleet(*[NodeSpec()] * 3, NodeSpec(python=assets.python("3.6")))
    fleet[1].run("sed -i '1i echo Welcome' .bashrc", user="jetson")
    inventory = fleet.inventory()
    result = fleet.jetfleet("apply", inventory, "--tags", "hostfile")
    assert result.rc == 0, result
    return fleet, inventory


@pytest.fixture
def fleet(cluster):
    yield cluster[0]
    shape(cluster[0], None)


@pytest.fixture
def inventory(cluster):
    return cluster[1]


def large_file(fleet, name, megabytes):
    data = random.Random(name).randbytes(int(megabytes * MB))
    (fleet.project / name).parent.mkdir(exist_ok=True)
    (fleet.project / name).write_bytes(data)
    return hashlib.sha256(data).hexdigest()


def digest(node, path):
    return node.run(f"sha256sum /home/jetson/{path}").stdout.split()[0]


def spooled(node):
    return int(node.run(f"cat {SPOOLS}/* | wc -c").stdout)


@contextlib.contextmanager
def copies_sent(fleet, megabytes, least, most):
    """The count includes the agents' code, and on a busy machine a trial of the first node."""
    before = controller_traffic(fleet)[0]
    yield
    assert least <= (controller_traffic(fleet)[0] - before) / (megabytes * MB) <= most


def interrupt(fleet, command, node, *, megabits, megabytes):
    """Run the command over slow links, and press Ctrl-C once the node has that much."""
    shape(fleet, megabits)
    push = fleet.start_jetfleet(*command)
    wait_until(lambda: spooled(node) > megabytes * MB, f"{megabytes} MB", 60)
    shape(fleet, 2)
    push.send_signal(signal.SIGINT)
    push.communicate(timeout=60)
    shape(fleet, None)
    node.wait_until_idle(30)


def reader_of(fleet, node):
    """Return the node that reads from this one, if any."""
    for other in fleet:
        if any(f"-- {node.address} " in process.command for process in other.processes()):
            return other
    return None


def chain(fleet):
    """Wait until the nodes form one chain, and return them in its order."""
    order = []

    def is_formed():
        readers = {node: reader_of(fleet, node) for node in fleet}
        order[:] = [node for node in fleet if node not in readers.values()]
        while len(order) <= len(fleet) and order and readers[order[-1]]:
            order.append(readers[order[-1]])
        heads = [node for node in fleet if node not in readers.values()]
        return len(heads) == 1 and len(order) == len(fleet) and spooled(order[-1])

    wait_until(is_formed, "a chain", 60)
    return order


def test_a_folder_leaves_the_controller_once_and_nothing_stays_behind(fleet, inventory):
    wanted = {name: large_file(fleet, f"data/{name}", 0.1) for name in map(str, range(40))}
    wanted["model"] = large_file(fleet, "data/model", 12)
    with copies_sent(fleet, 16, 1, 1.3):
        result = fleet.jetfleet("push", inventory, "data", "data")
    assert result.rc == 0 and "warning" not in result.output, result
    for node in fleet:
        listed = node.run("cd data && sha256sum *", user="jetson").stdout.splitlines()
        assert dict(reversed(line.split()) for line in listed) == wanted
        node.wait_until_idle()
        assert node.run(f"ls -A {SPOOLS}").stdout == ""


def test_root_receives_through_the_login_users_keys(fleet, inventory):
    wanted = large_file(fleet, "archive", 12)
    copy = ("-m", "copy", "-a", "src=archive dest=/home/jetson/archive mode=0600")
    with copies_sent(fleet, 12, 1, 1.4):
        result = fleet.jetfleet("exec", inventory, "--become", *copy)
    assert result.rc == 0, result
    assert [digest(node, "archive") for node in fleet] == [wanted] * 4
    assert fleet[0].run("find .cache ! -user jetson", user="jetson").stdout == ""


def test_one_nodes_folder_is_spread_without_passing_the_controller(fleet, inventory):
    fleet[2].run(
        "mkdir ckpt; head -c 8M /dev/urandom > ckpt/last.pt; touch ckpt/{.env,.env.prod,.pypirc};"
        "ssh-keygen -t ed25519 -qN '' -f ckpt/deploy;"
        "rm ckpt/deploy.pub; echo '-i https://me:hunter22@index.test/' > ckpt/requirements.txt",
        user="jetson",
    )
    before = controller_traffic(fleet)
    result = fleet.jetfleet("push", inventory, "--from", "orin03", "ckpt", "spread", "--json")
    assert result.rc == 0, result
    assert max(b - a for a, b in zip(before, controller_traffic(fleet), strict=True)) < 2 * MB
    for node in fleet:
        assert result.json["hosts"][node.name]["written"] == ["last.pt"]
        assert digest(node, "spread/last.pt") == digest(fleet[2], "ckpt/last.pt")


@pytest.mark.slow
def test_an_interrupted_transfer_from_a_node_resumes(fleet, inventory):
    holder, node = fleet[2], fleet[0]
    holder.run("head -c 12M /dev/urandom > big.pt", user="jetson")
    node.run(f"rm -f {SPOOLS}/*")
    command = ("push", inventory, "--from", "orin03", "-l", "orin01", "big.pt", "big.pt")
    interrupt(fleet, command, node, megabits=20, megabytes=7)
    before = received_bytes(node)
    result = fleet.jetfleet(*command)
    assert result.rc == 0 and digest(node, "big.pt") == digest(holder, "big.pt"), result
    assert received_bytes(node) - before < 8 * MB
    wait_until(lambda: spooled(node) == 0, "the spool to go", 30)


def test_the_others_get_whole_copies_when_a_middle_node_is_killed(fleet, inventory):
    wanted = large_file(fleet, "weights", 12)
    shape(fleet, 8)
    with copies_sent(fleet, 12, 1, 1.8):
        push = fleet.start_jetfleet("push", inventory, "weights", "weights")
        first, middle, *rest = chain(fleet)
        middle.stop_sshd()
        middle.run(f"kill -KILL {' '.join(str(p.pid) for p in middle.processes())}", check=False)
        shape(fleet, None)
        output = push.communicate(timeout=120)
    middle.start_sshd()
    assert push.returncode == 4, output
    assert [digest(node, "weights") for node in (first, *rest)] == [wanted] * 3
    assert not middle.exists("/home/jetson/weights")


@pytest.mark.slow
def test_a_silent_first_node_is_bypassed(fleet, inventory):
    wanted = large_file(fleet, "silent", 16)
    shape(fleet, 16)
    push = fleet.start_jetfleet("push", inventory, "silent", "silent")
    first, *rest = chain(fleet)
    first.cut_link()
    try:
        wait_until(lambda: all(n.exists("/home/jetson/silent") for n in rest), "the copies", 60)
    finally:
        first.restore_link()
    push.communicate(timeout=120)
    assert [digest(node, "silent") for node in rest] == [wanted] * 3


@pytest.mark.slow
@pytest.mark.parametrize("position", [0, 1])
def test_a_slow_node_does_not_hold_up_the_others(fleet, inventory, position):
    name = f"slow-{position}"
    wanted = large_file(fleet, name, 48)
    shape(fleet, 40)
    push = fleet.start_jetfleet("push", inventory, name, name)
    rest = chain(fleet)
    slow = rest.pop(position)
    shape(fleet, 2, [slow])
    started = time.monotonic()
    wait_until(lambda: all(n.exists(f"/home/jetson/{name}") for n in rest), "the copies", 60)
    print(f"the others took {time.monotonic() - started:.0f} s")
    assert not slow.exists(f"/home/jetson/{name}")
    shape(fleet, None)
    assert push.communicate(timeout=120) and push.returncode == 0
    assert [digest(node, name) for node in fleet] == [wanted] * 4


@pytest.mark.slow
def test_a_node_that_sends_wrong_data_and_one_that_is_full_are_bypassed(fleet, inventory):
    wanted = large_file(fleet, "checked", 8)
    liar, full = fleet[0], fleet[1]
    # Peers run the python3 of the PATH, and the agent runs /usr/bin/python3.
    liar.write("/usr/local/bin/python3", "#!/bin/sh\nexec cat /dev/urandom\n", mode=0o755)
    full.run(f"mkdir -p {SPOOLS} && mount -t tmpfs -o size=1M,uid=jetson tmpfs {SPOOLS}")
    try:
        result = fleet.jetfleet("push", inventory, "checked", "checked", "--forks", "1")
    finally:
        liar.run("rm /usr/local/bin/python3")
        full.run(f"umount {SPOOLS}")
    assert result.rc == 0 and "does not match the checksums" in result.output, result
    assert [digest(node, "checked") for node in fleet] == [wanted] * 4


def test_an_interrupted_transfer_resumes_and_a_damaged_part_is_sent_again(fleet, inventory):
    wanted = large_file(fleet, "resumed", 12)
    node, command = fleet[0], ("push", inventory, "-l", "orin01", "resumed", "resumed")
    node.run(f"rm -f {SPOOLS}/*")
    interrupt(fleet, command, node, megabits=40, megabytes=5)
    assert not node.exists("/home/jetson/resumed")
    node.run(f"for f in {SPOOLS}/*; do echo damage | dd of=$f bs=1M seek=4 conv=notrunc; done")
    with copies_sent(fleet, 8, 1, 1.2):
        result = fleet.jetfleet(*command)
    assert result.rc == 0 and digest(node, "resumed") == wanted, result


@pytest.mark.slow
def test_a_file_that_changes_on_the_way_arrives_as_one_version(fleet, inventory):
    old = large_file(fleet, "changing", 12)
    shape(fleet, 8)
    push = fleet.start_jetfleet("push", inventory, "changing", "changing")
    chain(fleet)
    with (fleet.project / "changing").open("r+b") as file:
        file.write(data := random.Random(1).randbytes(12 * MB))
    shape(fleet, None)
    output = push.communicate(timeout=120)
    assert push.returncode == 0, output
    assert {digest(node, "changing") for node in fleet} <= {old, hashlib.sha256(data).hexdigest()}


@pytest.mark.slow
def test_nodes_without_keys_get_their_own_copies_and_advice_once(make_fleet):
    fleet = make_fleet(3)
    wanted = large_file(fleet, "plain", 4)
    inventory = fleet.inventory()
    with copies_sent(fleet, 4, 3, 3.5):
        result = fleet.jetfleet("push", inventory, "plain", "plain")
    assert result.rc == 0 and result.output.count("--tags hostfile") == 1, result
    result = fleet.jetfleet("push", inventory, "--from", "orin01", "plain", "again", "-l", "orin03")
    assert result.rc == 0 and digest(fleet[2], "again") == wanted, result
    assert not fleet[0].exists("/home/jetson/again")


@pytest.mark.slow
def test_no_relay_sends_every_copy(fleet, inventory):
    large_file(fleet, "direct", 4)
    with copies_sent(fleet, 4, 4, 4.6):
        result = fleet.jetfleet("push", inventory, "direct", "direct", "--no-relay")
    assert result.rc == 0, result
