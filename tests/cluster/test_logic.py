"""Decisions that need no node: addresses, names, rosters and blame."""

from __future__ import annotations

import json
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Interface

import pytest

from jetfleet.errors import JetfleetError, Problem
from jetfleet.fleet.cluster import documents, record
from jetfleet.fleet.cluster.addresses import (
    NetworkAddress,
    NetworkSurvey,
    guess_address,
    known_address,
)
from jetfleet.fleet.cluster.record import Member, Record
from jetfleet.fleet.cluster.roster import Roster
from jetfleet.fleet.rendezvous.blame import find_faults
from jetfleet.fleet.rendezvous.state import RankState, Stage
from jetfleet.node.cluster.etc_hosts import without_shadow


def place(interface, address):
    held = IPv4Interface(address)
    return NetworkAddress(interface, held.ip, held.network)


USB, DOCKER = place("l4tbr0", "192.168.55.1/24"), place("docker0", "172.17.0.1/16")
WIRED, WIFI = place("eth0", "198.51.100.11/24"), place("wlan0", "203.0.113.7/24")
STOCK = [place("lo", "127.0.0.1/8"), USB, DOCKER]


@pytest.mark.parametrize("arrival", [*STOCK, None])
def test_an_address_that_peers_cannot_use_is_not_taken_from_ssh(arrival):
    assert known_address(NetworkSurvey([*STOCK, WIRED], arrival), None) is None


def test_the_peers_subnet_comes_before_the_default_route():
    survey = NetworkSurvey([*STOCK, WIFI, WIRED], USB, default=WIFI)
    assert guess_address(survey, [place("eno1", "198.51.100.12/24")]) == WIRED
    assert guess_address(survey, []) == WIFI


@pytest.mark.parametrize(
    ("addresses", "message"), [([], "no IPv4 address"), ([WIRED, WIFI], "not clear which")]
)
def test_no_address_is_guessed(addresses, message):
    with pytest.raises(JetfleetError, match=message):
        guess_address(NetworkSurvey([*STOCK, *addresses], USB, default=USB), [])


@pytest.mark.parametrize("bad", [{"interface": "a\nb"}, {"address": "x"}, {"ssh_port": "22 "}])
def test_a_malformed_survey_is_refused(bad):
    good = {"interface": "eth0", "address": "198.51.100.11/24", "ssh_port": 22}
    with pytest.raises(ValueError, match=r"is not|Expected 4 octets"):
        NetworkSurvey.parse({"addresses": [good | bad], "arrival": None, "default": None})


KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43


def member(name, host_keys=(KEY,)):
    return Member(name, IPv4Address("198.51.100.11"), WIRED.subnet, "ada", 22, 1, KEY, host_keys)


def test_a_nodes_own_hostname_is_listed_unless_it_could_mislead():
    own = {"a": "A", "b": "bench", "c": "a", "d": "twin", "e": "Twin", "f": "pypi.org", "g": "7"}
    members = [replace(member(n), hostname=record.plain_hostname(h)) for n, h in own.items()]
    expected = {name: [name] for name in own} | {"b": ["b", "bench"]}
    assert documents.names_in_etc_hosts(members) == expected
    assert documents.names_in_etc_hosts(members[1:2]) == {"b": ["b"]}


def test_only_names_that_are_safe_and_unique_become_hostnames():
    expected = {
        "orin_1": ["orin_1"],
        "nano.lab.example": ["nano.lab.example", "nano"],
        "agx.a": ["agx.a"],
        "agx.b": ["agx.b"],
        "tx2": ["tx2"],
        "tx2.local": ["tx2.local"],
        "dead.beef": ["dead.beef", "dead"],
        "7.lab": ["7.lab"],
        **{name: [] for name in ("10.0.0.1", "fe80::1", "7", "0x1f", "a b", "a*", "-x", "é")},
        **{name: [] for name in ("localhost", "Twin", "twin", "a\nb")},
    }
    members = list(map(member, expected))
    assert documents.host_names(members) == expected
    assert len(documents.hostfile(members).splitlines()) == len(members)


@pytest.mark.parametrize(
    "bad",
    [
        {"address": "127.0.0.1"},
        {"other_addresses": ['*",command="x']},
        {"board": "a b"},
        {"user": "a b"},
        {"ssh_port": 0},
        {"slots": -1},
        {"public_key": f"{KEY}\n{KEY}"},
        {"public_key": f"restrict {KEY}"},
        {"host_keys": ["ssh-rsa " + KEY.split()[1]]},
    ],
)
def test_a_record_holds_only_checked_values(bad):
    stored = Record("default", (member("a"),))
    text = record.dump(stored)
    assert record.parse(text) == stored
    document = json.loads(text)
    document["members"][0] |= bad
    with pytest.raises(ValueError, match="is not"):
        record.parse(json.dumps(document))


@pytest.mark.parametrize(
    ("trusted", "own", "expected"),
    [
        (("rsa", "old"), ("old",), ("old",)),
        (("new",), ("old",), ("new",)),
        ((), ("old",), ("old",)),
        ((), (), ()),
    ],
)
def test_an_absent_nodes_host_key_never_comes_from_another_node(trusted, own, expected):
    recorded = {"here": {"away": member("away", own)}}
    roster = Roster((member("away", ("hearsay",)),), {"away": trusted}, {}, recorded)
    assert roster.as_seen_by("here")[0].host_keys == expected


ORIN01 = {"orin01": ["198.51.100.11", "10.0.0.1"]}


@pytest.mark.parametrize(
    "line",
    [
        "127.0.1.1\tOrin01",
        "127.0.1.1\torin01 board # mine",
        "::1\torin01 ip6-localhost",
        "10.0.0.9\torin01 nas",
    ],
)
def test_a_shadowing_name_is_taken_off_and_put_back(line):
    edited = without_shadow(line, ORIN01)
    still_active = edited.partition("#")[0].split()
    assert still_active[1:] == line.partition("#")[0].split()[2:]
    assert without_shadow(edited, ORIN01) == edited
    assert without_shadow(edited, {}) == line


@pytest.mark.parametrize(
    "line", ["", "# 127.0.1.1 orin01", "10.0.0.1 orin01", "fd00::1 orin01", "127.0.1.1   other"]
)
def test_other_lines_stay_as_they_are(line):
    assert without_shadow(line, ORIN01) == line


PEER_GONE = {"error": "RuntimeError: Connection closed by peer [198.51.100.13]:4000"}
REFUSED = {"stage": Stage.REACH, "master_error": "Connection refused"}
JOINING = {"stage": Stage.JOIN, "at_store": True, "listening_since": 70}
CUT_OFF = JOINING | {"links": {2: ("timed out", 99)}}
MPI_ABORT = {"libmpi": "/lib/libmpi.so.40", "end": "exited with 14", "has_exit_code": True}
UNSTARTED = {"stage": Stage.START}
IN_TORCHRUN = {"stage": Stage.TORCHRUN}
LAUNCHER_CUT_OFF = IN_TORCHRUN | {
    "end": "exited with 1",
    "has_exit_code": True,
    "output": "Connection reset by peer",
}
GAVE_UP = {"mpirun_end": "exited with 1"}
TOO_EARLY = JOINING | {"links": {2: ("Connection refused", 70)}}


@pytest.mark.parametrize(
    ("states", "blamed", "words"),
    [
        ([PEER_GONE, PEER_GONE, {"end": "was killed by SIGSEGV"}], "c", "native code crashed"),
        ([PEER_GONE, {"error": "ValueError: odd"}, {}], "b", "in all_reduce: ValueError: odd"),
        ([{"error": "ValueError: odd"}] * 3, "abc", "every rank failed in all_reduce"),
        ([PEER_GONE, {}, {"problem": Problem("the node was lost")}], "c", "was lost"),
        ([{"stage": Stage.LOAD}, REFUSED, REFUSED], "a", "stuck while importing torch"),
        ([JOINING, REFUSED, JOINING], "b", "cannot reach the master, rank 0 (a), at m:1"),
        ([JOINING, REFUSED, REFUSED], "a", "no other rank can reach the master"),
        ([TOO_EARLY, JOINING, JOINING | {"at_store": False}], "c", "never joined"),
        ([JOINING, CUT_OFF, JOINING], "bc", "the network between"),
        ([CUT_OFF, CUT_OFF, JOINING], "c", "the network between"),
        ([{}, {"waiting": False}, {}], "b", "stuck in all_reduce"),
        ([{}, {"last_heard": 0}, {}], "b", "stuck in all_reduce"),
        ([{}, {}, {"torch": "1.11"}], "abc", "different torch versions (1.10, 1.11)"),
        ([{"error": "x", "wrong": (1,)}] * 3, "b", "gave wrong values"),
        ([{}, {}, {"error": "x", "wrong": (0, 1, 2)}], "c", "gave wrong values"),
        ([{}, {}, {"error": "x", "wrong": (1,)}], "bc", "wrong values in all_reduce among"),
        ([UNSTARTED | GAVE_UP, UNSTARTED, UNSTARTED], "a", "exited with 1 before any rank had"),
        ([GAVE_UP, {}, UNSTARTED], "a", "with rank 2 (c) still starting Python"),
        ([{}, MPI_ABORT, {"end": "was killed by SIGSEGV"}], "c", "was killed by SIGSEGV"),
        ([{"end": "was killed by SIGKILL"}, LAUNCHER_CUT_OFF, {}], "a", "was killed by SIGKILL"),
        ([IN_TORCHRUN, {"stage": Stage.LOAD}, IN_TORCHRUN], "b", "stuck while importing torch"),
        ([JOINING | {"at_store": False}, JOINING, JOINING], "a", "never joined"),
        ([{}, MPI_ABORT, {}], "b", "exited with 14 in all_reduce"),
        ([GAVE_UP, {"end": "was killed by SIGSEGV"}, {}], "b", "was killed by SIGSEGV"),
    ],
)
def test_only_those_at_fault_are_blamed(states, blamed, words):
    healthy = RankState("", 0, Stage.ALL_REDUCE, "1.10", waiting=True, last_heard=100)
    ranks = [replace(healthy, name="abc"[i], rank=i, **state) for i, state in enumerate(states)]
    faults = find_faults(ranks, "m:1", 30, now=100)
    assert "".join(faults) == blamed
    assert all(words.lower() in f"{f.message} {f.hint}".lower() for f in faults.values())


def test_reports_are_read_through_noise_and_in_pieces():
    state = RankState("a", 0)
    lines = b"\njetfleet-rank:".join([b"hello", b"[1", b'{"stage": "x"}', b'{"stage": "ddp"}\n'])
    for index in range(len(lines)):
        state.read(lines[index : index + 1])
    assert state.stage == Stage.DDP
