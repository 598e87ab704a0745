"""The hostfile role, through the CLI on real nodes."""

from __future__ import annotations

import json
import re

import pytest
from support import assets

from jetfleet.sim.spec import NodeSpec

HOSTFILE = "/home/jetson/.config/jetfleet/hostfile"
RECORD = "/home/jetson/.config/jetfleet/cluster.json"
SSH = "/home/jetson/.ssh"
KEY = f"{SSH}/jetfleet_ed25519"
SHARED_FILES = (HOSTFILE, RECORD, f"{SSH}/authorized_keys", f"{SSH}/known_hosts", f"{SSH}/config")
PLAYBOOK = "- {hosts: all, gather_facts: false, roles: [hostfile]}\n"


def apply(fleet, inventory, *flags, rc=0):
    result = fleet.jetfleet("apply", inventory, fleet.write("play.yaml", PLAYBOOK), *flags)
    assert result.rc == rc, result
    return result


def changed(fleet, inventory, *flags, rc=0):
    hosts = apply(fleet, inventory, "--json", *flags, rc=rc).json["hosts"]
    return [name for name, counts in hosts.items() if counts["changed"]]


def said(result):
    return " ".join(result.output.split())


def addresses(node):
    return [line.split()[0] for line in node.read(HOSTFILE).splitlines()]


def login(node, target):
    """The user and the address that a plain `ssh` arrives at, or None."""
    line = f"ssh -oBatchMode=yes {target} 'echo $USER $SSH_CONNECTION'"
    words = node.run(line, user=node.user, check=False).stdout.split()
    return (words[0], words[3]) if words else None


def resolved(node, name):
    return {line.split()[0] for line in node.run(f"getent ahosts {name}").stdout.splitlines()}


def test_converges_and_is_repaired_on_each_python(make_fleet):
    fleet = make_fleet(*(NodeSpec(python=assets.python(v)) for v in ("3.6", "3.8", "3.11")))
    inventory = fleet.inventory(host_vars={"orin02": {"hostfile_slots": 4}})
    fresh = [node.snapshot() for node in fleet]

    preview = said(apply(fleet, inventory, "--check", "--diff"))
    assert f"+{fleet[1].address} slots=4" in preview
    assert "the key of orin02 is not known yet" in preview
    assert [node.snapshot() for node in fleet] == fresh

    apply(fleet, inventory)
    for node in fleet:
        assert node.read(HOSTFILE) == fleet[0].read(HOSTFILE)
        assert addresses(node) == [each.address for each in fleet]
        assert resolved(node, "orin03") == {fleet[2].address}
        for peer in fleet:
            assert login(node, peer.name) == ("jetson", peer.address)
        variables = fleet.ssh(node, "env").stdout.splitlines()
        for prefix in ("GLOO", "NCCL", "TP"):
            assert f"{prefix}_SOCKET_IFNAME={node.interface}" in variables
        assert f"UCX_NET_DEVICES={node.interface}" in variables
        assert "OMPI_MCA_btl_tcp_if_include=198.51.100.0/24" in variables
    assert len({node.read(KEY) for node in fleet}) == 3
    assert changed(fleet, inventory) == []

    converged = [node.snapshot() for node in fleet]
    for node in fleet:
        node.run(f"rm {HOSTFILE} {KEY}.pub; echo junk > {RECORD}; chmod 644 {KEY}")
        node.run(f"sed -i /orin01/d /etc/hosts {SSH}/known_hosts {SSH}/authorized_keys")
        node.run(f"chmod g+w {SSH}/config; sed -i /GLOO/d {node.home}/.config/jetfleet/env.sh")
    disturbed = [node.snapshot() for node in fleet]
    assert changed(fleet, inventory, "--check") == ["orin01", "orin02", "orin03"]
    assert [node.snapshot() for node in fleet] == disturbed
    apply(fleet, inventory)
    assert [node.snapshot() for node in fleet] == converged


@pytest.mark.slow(wheels=False)
def test_membership_follows_the_inventory(make_fleet):
    fleet = make_fleet(3)
    first, second, third = fleet
    apply(fleet, fleet.inventory(nodes=[first, second]))

    # A card cloned from the first node: it must not go on with that node's key.
    third.write(KEY, first.read(KEY), mode=0o600, user="jetson")
    everyone = fleet.inventory()
    assert changed(fleet, everyone) == ["orin01", "orin02", "orin03"]
    assert third.read(KEY) != first.read(KEY)
    assert login(third, "orin01") and login(first, third.address)

    assert changed(fleet, everyone, "--limit", "orin02") == []
    third.stop_sshd()
    assert changed(fleet, everyone, rc=4) == []
    third.start_sshd()

    # The second node misses a new key, and its older record must not bring the old one back.
    old_key = third.read(f"{KEY}.pub")
    third.run(f"echo broken > {KEY}")
    assert "changed without orin02" in said(apply(fleet, everyone, "--limit", "orin01,orin03"))
    apply(fleet, everyone, "--limit", "orin02,orin01")
    assert old_key not in second.read(f"{SSH}/authorized_keys")
    assert login(third, "orin02")

    apply(fleet, fleet.inventory(host_vars={"orin01": {"cluster_name": "old"}}))
    assert addresses(first) == [first.address]
    assert addresses(second) == addresses(third) == [second.address, third.address]
    assert "orin01" not in second.read("/etc/hosts")

    apply(fleet, fleet.inventory(nodes=[first, second]))
    assert addresses(second) == [first.address, second.address]
    assert "orin03" not in second.read("/etc/hosts") + second.read(f"{SSH}/known_hosts")
    refused = third.run("ssh -oBatchMode=yes orin02 true", user="jetson", check=False)
    assert "Permission denied" in refused.stderr


def test_a_node_that_was_never_up_gets_its_entry_from_the_inventory(make_fleet):
    fleet = make_fleet(3)
    fleet[1].stop_sshd()
    host_vars = {
        "orin02": {"ansible_host": fleet[1].address, "hostfile_slots": 2},
        "orin03": {"ansible_host": "127.0.0.1", "ansible_port": 2203},
    }
    result = apply(fleet, fleet.inventory(host_vars=host_vars), "--limit", "!orin03", rc=4)
    assert addresses(fleet[0]) == [fleet[0].address, fleet[1].address]
    assert f"{fleet[1].address} slots=2" in fleet[0].read(HOSTFILE)
    assert "orin03 takes no part in this run and is left out" in said(result)
    host_key = fleet[1].read("/etc/ssh/ssh_host_ed25519_key.pub").split()[1]
    assert host_key in fleet[0].read(f"{SSH}/known_hosts")


@pytest.mark.slow(wheels=False)
def test_own_users_ports_tunnels_and_lines_are_respected(make_fleet):
    own_config = "ServerAliveInterval 17\nHost *\n  User git\n  Port 2200\n"
    fleet = make_fleet(
        NodeSpec(hostname="orin01", files={f"{SSH}/config": own_config}),
        NodeSpec(name="orin02.lab.example"),
        NodeSpec(name="198.51.100.13"),
    )
    first, second, third = fleet
    first.run(f"echo '{fleet.hub_address} nas # mine' >> /etc/hosts")
    second.run(f"useradd -m -s /bin/bash -p '*' ada && cp -r {SSH} ~ada && chown -R ada ~ada/.ssh")
    second.run("echo 'ada ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/ada")
    third.run("echo 'Port 2222' >> /etc/ssh/sshd_config")
    third.restart_sshd()
    # The third node is reached through itself, so its sshd sees the controller arrive on loopback.
    fleet.ssh_config.write_text(
        f"Host gate\n  HostName {third.address}\n  Port 2222\n  HostKeyAlias {third.address}\n"
        f"Host tunnel\n  HostName 127.0.0.1\n  Port 2222\n  HostKeyAlias {third.address}\n"
        f"  ProxyJump gate\n{fleet.ssh_config.read_text()}"
    )
    host_vars = {second.name: {"ansible_user": "ada"}, third.name: {"ansible_host": "tunnel"}}
    inventory = fleet.inventory(host_vars=host_vars)
    apply(fleet, inventory)

    assert addresses(first) == [each.address for each in fleet]
    assert login(first, "orin02") == login(first, second.name) == ("ada", second.address)
    assert login(first, third.address) == ("jetson", third.address)
    options = first.run("ssh -G nas", user="jetson").stdout.splitlines()
    assert {"user git", "port 2200", "serveraliveinterval 17"} <= set(options)
    assert "jetfleet" not in first.run("ssh -G root@orin02", user="jetson").stdout
    assert resolved(first, "orin01") == {first.address}
    assert f"{fleet.hub_address} nas # mine\n" in first.read("/etc/hosts")
    assert changed(fleet, inventory) == []


def test_rootless_leaves_only_etc_hosts_to_an_administrator(make_fleet):
    fleet = make_fleet(NodeSpec(sudo="none", hostname="orin01"), NodeSpec(sudo="none"))
    inventory = fleet.inventory({"jetfleet_rootless": True})
    before = fleet[0].read("/etc/hosts")
    result = apply(fleet, inventory)
    assert fleet[0].read("/etc/hosts") == before
    assert login(fleet[0], "orin02") == ("jetson", fleet[1].address)

    commands = re.findall(r"sed -i .*tee -a /etc/hosts", result.output)
    for node in fleet:
        is_shadowed = node.name == "orin01"
        node.run(next(each for each in commands if ("moved by" in each) == is_shadowed))
        assert resolved(node, "orin01") == {fleet[0].address}
    assert "/etc/hosts" not in apply(fleet, inventory).output


@pytest.fixture(scope="module")
def trio(make_module_fleet):
    fleet = make_module_fleet(3)
    apply(fleet, fleet.inventory())
    return fleet


def failed(result):
    return [name for name, counts in result.json["hosts"].items() if counts["failed"]]


def test_unusable_addresses_fail_their_nodes_and_the_rest_keep_their_entries(trio):
    before = [trio[0].read(path) for path in SHARED_FILES]
    host_vars = {
        "orin02": {"cluster_address": "198.51.100.99"},
        "orin03": {"cluster_address": "192.168.55.1"},
    }
    result = apply(trio, trio.inventory(host_vars=host_vars), rc=2)
    assert "198.51.100.99, which this node does not have" in said(result)
    assert f"it has {trio[1].address}/24 on {trio[1].interface}" in said(result)
    assert "on l4tbr0, which does not lead to other boards" in said(result)
    assert [trio[0].read(path) for path in SHARED_FILES] == before

    result = apply(trio, trio.inventory({"cluster_address": "127.0.1.1"}), rc=1)
    assert "127.0.1.1 is not an address at which other nodes" in said(result)


def test_two_nodes_with_one_address_are_refused(trio):
    address = "203.0.113.5/24 dev {0.interface}"
    for node in trio.nodes[1:]:
        node.run(f"ip addr add {address.format(node)}")
    twin = {"cluster_address": "203.0.113.5"}
    result = apply(trio, trio.inventory(host_vars={"orin02": twin, "orin03": twin}), rc=2)
    for node in trio.nodes[1:]:
        node.run(f"ip addr del {address.format(node)}")
    assert "orin02 and orin03 have the same cluster address" in said(result)
    assert "203.0.113.5" not in trio[0].read(HOSTFILE)


def test_a_node_that_refuses_its_peers_is_the_one_blamed(trio):
    config = trio[1].read("/etc/ssh/sshd_config")
    trio[1].write("/etc/ssh/sshd_config", f"{config}AllowUsers *@{trio.hub_address}\n")
    trio[1].restart_sshd()
    result = apply(trio, trio.inventory(), "--json", rc=2)
    trio[1].write("/etc/ssh/sshd_config", config)
    trio[1].restart_sshd()
    assert failed(result) == ["orin02"]
    assert "orin01, orin03 cannot log in to this node" in said(result)


def test_a_login_that_fails_only_for_a_moment_blames_nobody(trio):
    once = 'mkdir /tmp/failed-once 2>/dev/null && echo "Broken pipe" >&2 && exit 255'
    trio[2].write("/usr/local/bin/ssh", f'#!/bin/sh\n{once}\nexec /usr/bin/ssh "$@"\n', mode=0o755)
    result = apply(trio, trio.inventory(), "--json")
    trio[2].run("rm /usr/local/bin/ssh && rmdir /tmp/failed-once")
    assert failed(result) == []


def test_each_pair_logs_in_once_and_only_a_repaired_node_also_tries_names(trio):
    apply(trio, trio.inventory())
    recorder = '#!/bin/sh\necho "$*" >> /tmp/logins\nexec /usr/bin/ssh "$@"\n'
    for node in trio:
        node.write("/usr/local/bin/ssh", recorder, mode=0o755)
    trio[0].run(f"rm {HOSTFILE}")
    assert changed(trio, trio.inventory()) == ["orin01"]
    logins = [node.read("/tmp/logins").splitlines() for node in trio]
    for node in trio:
        node.run("rm /usr/local/bin/ssh /tmp/logins")
    for node, lines in zip(trio, logins, strict=True):
        expected = [peer.address for peer in trio] + [p.name for p in trio if node is trio[0]]
        assert sorted(line.split()[-2] for line in lines) == sorted(expected)
        assert [line.split()[-2] for line in lines if "curve25519" not in line] == [node.address]


def test_a_record_is_checked_before_it_is_believed(trio):
    good = trio[0].read(RECORD)
    before = [trio[1].read(path) for path in SHARED_FILES]
    record = json.loads(good)
    record["members"][2] |= {"user": "jetson\n  Port 1", "revision": 9}
    trio[0].write(RECORD, json.dumps(record))
    assert "is damaged" in said(apply(trio, trio.inventory(), "--limit", "orin01,orin02"))
    assert [trio[1].read(path) for path in SHARED_FILES] == before

    trio[0].write(RECORD, json.dumps({"format": 3}))
    result = apply(trio, trio.inventory(), "--limit", "orin01", rc=2)
    trio[0].write(RECORD, good)
    assert "has format 3, and this jetfleet reads 2" in said(result)
