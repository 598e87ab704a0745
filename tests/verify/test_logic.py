"""The judgements, the table and the report, without nodes."""

from __future__ import annotations

import sysconfig
from ipaddress import IPv4Address, IPv4Network
from itertools import permutations
from pathlib import Path
from xml.etree import ElementTree

import pytest

from jetfleet import api
from jetfleet.cli import main
from jetfleet.errors import Problem
from jetfleet.fleet.cluster.addresses import NetworkAddress
from jetfleet.fleet.cluster.pairs import at_fault
from jetfleet.fleet.common.diagnosis import diagnose
from jetfleet.fleet.common.signatures import SIGNATURES
from jetfleet.fleet.common.troubleshooting import troubleshooting_page
from jetfleet.fleet.verify import state
from jetfleet.fleet.verify.checks import CHECKS
from jetfleet.fleet.verify.judge import folded, judge
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey
from jetfleet.fleet.verify.optional import OPTIONAL_PARTS
from jetfleet.fleet.verify.results import Check, Report, Status
from jetfleet.fleet.verify.settings import VerifySettings
from jetfleet.node.python.child_scripts import list_packages
from jetfleet.node.verify.system import logind_settings
from jetfleet.project.settings import read_settings
from jetfleet.report.junit import junit_document
from jetfleet.report.text import plain
from jetfleet.report.verify import report_lines
from jetfleet.templating.scope import Scope

DOCS = Path(__file__).parents[2] / "docs"
COOL = {"temperature_c": 45.0, "throttling": [], "over_current_events": 0}
WIRED = {"mtu": 1500, "speed": 1000, "duplex": "full", "wireless": False}


def judged(id_, *nodes):
    """(hosts, status) -> all that is said."""
    lab = FleetSurvey({each.name: each for each in nodes}, [id_])
    checks = folded(judge(lab, [id_]), lab, "my lab.yaml")
    return {("".join(c.hosts), c.status.value): f"{c.evidence} {c.cause} {c.fix}" for c in checks}


def asking(**variables):
    return read_settings(VerifySettings, Scope([variables]))


def node(name, settings=None, **survey):
    return NodeSurvey(name, settings or asking(), survey=survey)


def linked(name, **link):
    seen = node(name, network={"links": {"eth0": WIRED | link}})
    seen.cluster_address = NetworkAddress(
        "eth0", IPv4Address("192.0.2.0") + ord(name), IPv4Network("192.0.2.0/24")
    )
    seen.dead_links = {}
    return seen


@pytest.mark.parametrize("signature", SIGNATURES, ids=lambda each: each.example[:40])
def test_each_example_leads_to_its_own_row(signature):
    assert signature.example, "give the row the error text that people search for"
    for line in signature.example.splitlines():
        assert diagnose(line).cause.endswith(signature.cause.rpartition("}")[2])


def test_the_docs_are_current(capsys):
    page = (DOCS / "troubleshooting.md").read_text()
    assert page == troubleshooting_page(), "run scripts/generate-reference"
    with pytest.raises(SystemExit):
        main(["verify", "--help"])
    help_, manual = capsys.readouterr().out, (DOCS / "verify.md").read_text()
    assert [id_ for id_ in CHECKS if f"| `{id_}` |" not in manual or id_ not in help_] == []


@pytest.mark.parametrize(
    ("pairs", "prefer_source", "blamed"),
    [
        ("ab cb db", False, "b"),
        ("ab ba", False, "ab"),
        ("ab", True, "a"),
        ("ab ac ad ae bc", False, "abc"),
        (" ".join(a + b for a, b in permutations("abcd", 2) if a != "a"), True, "bcd"),
    ],
)
def test_blame(pairs, prefer_source, blamed):
    found = at_fault(list(map(tuple, pairs.split())), prefer_source=prefer_source)
    assert "".join(sorted(found)) == blamed


def test_heat_throttling_and_over_current():
    found = judged(
        "thermal",
        node("a", sensors=COOL),
        node("b", sensors=COOL | {"temperature_c": 91.0}),
        node("c", sensors=COOL | {"throttling": ["gpu-throttle-alert"]}),
        node("d", sensors=COOL | {"over_current_events": 3}),
        node("e", sensors=dict.fromkeys(COOL)),
    )
    assert "45 C" in found["a", "pass"] and "91 C" in found["b", "warn"]
    assert "gpu-throttle-alert" in found["c", "warn"] and "3 over-current" in found["d", "warn"]
    assert "no temperature sensor" in found["e", "skip"]


def test_wifi_and_a_link_that_negotiated_too_little():
    found = judged("network", linked("a"), linked("b", speed=100), linked("c", wireless=True))
    assert "100 Mbit/s" in found["b", "warn"] and "Wi-Fi" in found["c", "warn"]
    assert ("a", "pass") in found


def test_the_node_at_both_slow_links_is_the_slow_one():
    a, b, c = map(linked, "abc")
    a.rates, b.rates, c.rates = {"b": 1e6, "c": 1e8}, {"a": 1e6, "c": 1e6}, {"a": 1e8, "b": 1e6}
    assert [key for key in judged("network", a, b, c) if key[1] != "pass"] == [("b", "warn")]


def test_a_route_over_wifi_is_not_taken_for_a_bad_cable():
    a, b = map(linked, "ab")
    a.survey["network"]["links"]["wlan0"] = WIRED | {"wireless": True}
    a.routes, b.routes, a.rates, b.rates = {"b": "wlan0"}, {"a": "eth0"}, {"b": 9e6}, {"a": 2e6}
    found = judged("network", a, b)
    assert "leaves by Wi-Fi" in found["a", "warn"] and "cable" not in found["a", "warn"]
    assert ("b", "pass") in found


def test_the_last_of_loginds_files_wins(tmp_path):
    files = {
        "etc/systemd/logind.conf": "[Login]\r\nKillUserProcesses = True\r\nRemoveIPC=yes\r\n",
        "usr/lib/systemd/logind.conf.d/a.conf": "KillUserProcesses=no",
        "etc/systemd/logind.conf.d/a.conf": "#KillUserProcesses=no\nRemoveIPC=no",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (setting,) = logind_settings(str(tmp_path))
    assert setting == f"KillUserProcesses=yes in {tmp_path}/etc/systemd/logind.conf"


def test_the_odd_release_of_open_mpi():
    def with_mpi(name, version):
        installs = {"/usr": {"version": version, "cuda": False, "error": None}}
        found = {"installs": installs, "first": "/usr", "own": None, "library": None}
        return node(name, asking(require_cuda=False, dist_backends=["mpi"]), mpi=found)

    found = judged("mpi", with_mpi("a", "4.1.2"), with_mpi("b", "4.0.3"), with_mpi("c", "4.1.2"))
    assert "it has 4.0.3; its peers have 4.1.2" in found["b", "fail"] and ("ac", "pass") in found
    assert found["b", "fail"].endswith("jetfleet apply 'my lab.yaml' --tags openmpi")


@pytest.mark.parametrize(
    ("hostfile", "status"),
    [
        ("localhost slots=1\nb.lab.example max-slots=6", "pass"),
        ("a\nother", "pass"),
        ("a\nlocalhost", "fail"),
        ("a\nb slots=6", "fail"),
    ],
)
def test_a_hostfile_that_was_written_by_hand(hostfile, status):
    a, b = map(linked, "ab")
    for each in (a, b):
        each.survey["network"]["addresses"] = [
            {"interface": "eth0", "address": str(each.cluster_address.address)}
        ]
    table = f"{b.cluster_address.address} other\n192.0.2.1 other"
    found = {"hostname": "a", "interfaces": {}, "hostfile_path": "hostfile", "etc_hosts": table}
    a.survey["names"] = found | {"hostfile": hostfile}
    assert ("a", status) in judged("hosts", a, b)


def test_names_are_not_called_right_for_a_node_whose_address_is_unknown():
    names = {"hostname": "a", "interfaces": {}, "hostfile_path": "", "etc_hosts": ""}
    a = node("a", names=names | {"hostfile": "a\nb"}, network={"links": {}, "addresses": []})
    a.address_problem = Problem("it has two addresses")
    assert "it has two addresses" in judged("hosts", a, node("b"))["a", "fail"]


def test_a_torch_2_1_without_distributed_has_one_fault():
    build = {"version": "2.1.0a0+41361538.nv23.06"}
    seen = node("a", asking(dist_backends=["mpi"]), python={"torch": build})
    seen.torch = build | {"backends": []}
    (verdict,) = CHECKS["distributed"].judge(seen, FleetSurvey({"a": seen}, ["distributed"]))
    assert "without torch.distributed" in verdict.cause


@pytest.mark.parametrize("skews", [(20, 20), (20, 0), (120, 120), (120, 0)])
def test_bootstrap_is_advised_for_just_the_clocks_that_it_would_set(skews):
    a, b = node("a"), node("b")
    a.skew, b.skew = skews
    (said,) = (text for (_, status), text in judged("clock", a, b).items() if status == "warn")
    assert ("jetfleet bootstrap" in said) == (a.skew == 120)


def test_a_package_that_setup_py_installed_is_listed(tmp_path, monkeypatch):
    egg = tmp_path / "torchvision-0.16.1+fdea156-py3.8-linux-aarch64.egg"
    for folder in (egg, tmp_path / "unused-1.0-py3.8.egg", tmp_path / "Py_YAML-6.0.dist-info"):
        folder.mkdir()
    found = {}
    # Its first use imports a module, which the path below would hide.
    sysconfig.get_config_vars()
    with monkeypatch.context() as patch:
        patch.setattr("sys.path", ["", str(tmp_path), str(egg)])
        list_packages(found.update)
    versions = {name: each["version"] for name, each in found["packages"].items()}
    assert versions == {"py-yaml": "6.0", "torchvision": "0.16.1+fdea156"}


def test_a_saved_value_that_was_retyped_as_a_number_has_not_changed(tmp_path):
    (tmp_path / "state").write_text('{"format": 1, "hosts": {"a": {"mtu": 1500, "cuda": 12.10}}}')
    assert state.load(tmp_path / "state") == {"a": {"mtu": "1500", "cuda": "12.10"}}


def test_what_cannot_be_read_now_is_not_called_gone():
    (verdict,) = state.changes({"mtu": "1500", "package:six": "1"}, {"python": None})
    assert verdict.evidence == "mtu was 1500, and cannot be read now\nsix was 1, and is now none"


def test_drift_compares_only_boards_of_one_kind():
    def board(name, module, l4t):
        found = {"module": module, "l4t": l4t, "kernel": "", "cuda": "", "cudnn": ""}
        power = {"mode": None, "clocks_pinned": None}
        return node(name, board=found, python={"error": None}, power=power)

    nodes = board("a", "Nano", "32.7.6"), board("b", "Orin", "36.4.3"), board("c", "Orin", "36.4.3")
    assert list(judged("drift", *nodes)) == [("a", "skip"), ("bc", "pass")]


@pytest.mark.parametrize("id_", [id_ for id_ in CHECKS if id_ not in ("ssh", "clock")])
@pytest.mark.parametrize("part", [None, {"nonsense": 1}])
def test_what_could_not_be_read_is_a_failure(id_, part):
    survey = {} if part is None else dict.fromkeys(CHECKS[id_].parts, part)
    seen = node("a", **survey)
    if id_ in OPTIONAL_PARTS:
        assert list(judged(id_, seen)) == [("a", "skip")]
    asked = {"jetpack_components": ["cuda"], "apt_through_controller": True}
    asked |= {"storage_device": "/dev/nvme0n1", "time_source": "controller", "hf_models": ["a"]}
    seen.settings = asking(**asked)
    assert list(judged(id_, seen)) == [("a", "fail")]


def test_a_power_setting_that_cannot_be_checked_fails_on_a_jetson():
    def board(name, settings, l4t="36.4.3", **power):
        found = {"modes": [], "mode": None, "fastest": None, "clocks_pinned": None} | power
        return node(name, settings, board={"l4t": l4t}, power=found)

    fastest, pinned = asking(power_mode="max"), asking(power_pin_clocks=True)
    nodes = board("a", fastest), board("b", pinned, modes=["15W"], mode="15W")
    found = judged("power", *nodes, board("c", asking()), board("d", fastest, l4t=None))
    assert list(found) == [("ab", "fail"), ("cd", "skip")]


def test_a_large_fleet_folds_and_fits_the_screen():
    hosts = tuple(f"orin{number:02}" for number in range(1, 81))
    fine = Check("swap", hosts[:6] + hosts[7:], Status.PASS, "8G on disk" * 20)
    odd = Check("swap", hosts[6:7], Status.FAIL, "\x00<seen>", "a cause", "a fix")
    report = Report(hosts, (fine, odd))
    lines = list(map(plain, report_lines(report, 80)))
    assert lines[0].split() == ["check", "orin[01-06,08-80]", "orin07"]
    assert lines[1].split()[:4] == ["swap", "ok", "FAIL", "<"] and max(map(len, lines)) <= 80
    assert lines[-1] == "Not ready: 1 failure, on orin07."
    (failure,) = ElementTree.fromstring(junit_document(report)).iter("failure")
    assert "<seen>" in failure.text and failure.get("message") == "a cause"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--only", "swap,tourch"], "Did you mean 'torch'?"),
        (["--only", ""], "The checks are: ssh"),
        (["--save", "lab.yaml/state.json"], "lab.yaml: this is not a folder"),
        (["--save", "a", "--junit", "./a"], "--save and --junit name the same file"),
        (["--junit", "."], "not a plain file"),
        (["--against", "lab.yaml"], "lab.yaml:1: this is not a saved state"),
        (["--against", "newer.json"], "newer.json has format 2"),
        (["--against", "missing.json"], "missing.json"),
        (["-e", "dist_backends=glo"], "dist_backends: 'glo' is not one of"),
    ],
)
def test_bad_input_is_refused_before_any_node_is_asked(options, said, stage, tmp_path, capsys):
    (tmp_path / "lab.yaml").write_text("all: {hosts: {here: {ansible_connection: local}}}")
    (tmp_path / "newer.json").write_text('{"format": 2}')
    assert main(["verify", "lab.yaml", *options]) == 1
    assert said in capsys.readouterr().err


def test_the_api_raises_for_a_bad_inventory(tmp_path):
    with pytest.raises(api.InputError, match=r"missing\.yaml"):
        api.verify(tmp_path / "missing.yaml")
