"""The benchmark's parts. Each prints rows of a Markdown table; docs/speed.md explains them."""

from __future__ import annotations

import contextlib
import os
import secrets
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from benchmark import perf
from benchmark.tools import JETFLEET, Command, Run, Tools, install_peers, measure
from pytorch import standins
from support import assets, extras
from support.fleet import SimFleet
from support.links import shape

from jetfleet.sim import fleet
from jetfleet.sim.spec import NodeSpec

# A tool is run again until it has had this many runs, or this many seconds.
_RUNS, _SECONDS = 9, float(os.environ.get("BENCHMARK_SECONDS", 75))
_REMOVE_SENT = "rm -f /home/jetson/sent; sync"


@contextlib.contextmanager
def nodes(count: int, *, with_extras: bool = False) -> Iterator[Tools]:
    """The extras are rsync, and python3-apt for Ansible's apt module."""
    spec = NodeSpec(mounts=[extras.mount()] if with_extras else [])
    running = SimFleet(
        fleet.up(assets.FLEETS / secrets.token_hex(4), [spec] * count), [assets.wheel_folder()]
    )
    try:
        for node in running if with_extras else ():
            extras.install(node)
        yield Tools(running)
    finally:
        running.down()


def compare(
    title: str,
    tools: Tools,
    commands: Mapping[str, Command],
    *names: str,
    before: str = "",
    expect: str = "",
) -> None:
    """`before` runs on each node before each run. Each node's output must have `expect`."""

    def once(command: Command) -> Run:
        for node in tools.fleet if before else ():
            node.run(before)
        done = tools.run(command)
        assert expect in done.output, done.output
        return done

    report(title, {name: lambda name=name: once(commands[name]) for name in names or commands})
    if os.environ.get("BENCHMARK_PROFILE"):
        first = commands[next(iter(commands))]
        with tempfile.TemporaryDirectory() as folder:
            once(first._replace(argv=[*perf.recording(Path(folder)), *first.argv]))
            print(f"CPU seconds by program: {perf.by_program(Path(folder))}", flush=True)


def report(title: str, contenders: Mapping[str, Callable[[], Run]]) -> None:
    """In turns, so that a change in the machine's speed falls on all alike."""
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    for _ in range(_RUNS):
        for name, once in contenders.items():
            if sum(run.seconds for run in runs[name]) < _SECONDS:
                runs[name].append(once())
    for name, own in runs.items():
        seconds = sorted(run.seconds for run in own)
        spread = f"{seconds[0]:.3g} to {seconds[-1]:.3g}"
        memory = max(run.megabytes for run in own)
        cells = (
            title,
            name,
            f"{statistics.median(seconds):.3g}",
            spread,
            len(own),
            f"{statistics.median(run.own_cpu for run in own):.3g}",
            f"{statistics.median(run.all_cpu for run in own):.3g}",
            f"{memory:.0f}",
            f"{max(run.sent for run in own) / 1e6:.1f}",
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def reapply(title: str, tools: Tools, *names: str) -> None:
    commands = tools.converge()
    tools.run(commands["jetfleet"])
    assert "Nothing to do" in tools.run(commands["jetfleet"]).output
    compare(title, tools, commands, *names)


def uname(title: str, tools: Tools, *names: str) -> None:
    tools.run(tools.uname()["jetfleet"])
    compare(title, tools, tools.uname(), *names, expect=os.uname().release)


def start() -> None:
    argv = {"jetfleet --help": [JETFLEET, "--help"], "python": [sys.executable, "-c", "pass"]}
    report("Start", {name: lambda each=each: measure(each) for name, each in argv.items()})


def apply() -> None:
    with nodes(8, with_extras=True) as tools:
        reapply("Re-apply, 8 nodes", tools)
        names = ("jetfleet", "pyinfra", "Ansible, Mitogen")
        compare("First apply, 8 nodes", tools, tools.converge(), *names, before="rm -rf /opt/bench")


def exec_() -> None:
    with nodes(8) as tools:
        uname("uname, 8 nodes", tools)
        inventory = tools.fleet.inventory({"require_cuda": False})
        # Unprovisioned nodes fail some checks, after the same work.
        verify = ["sh", "-c", '"$0" verify "$1" --quick; test $? != 1', JETFLEET, inventory]
        commands = {
            "jetfleet verify --quick": Command(verify),
            "jetfleet exec -- true": Command([JETFLEET, "exec", inventory, "--", "true"]),
        }
        compare("Quick check, 8 nodes", tools, commands)


def scale() -> None:
    with nodes(80) as tools:
        uname("uname, 80 nodes", tools, "jetfleet", "pdsh", "clush")
        reapply("Re-apply, 80 nodes", tools, "jetfleet")


def transfer() -> None:
    with nodes(8) as tools:
        tools.share_keys()
        for megabytes, names in ((200, ("jetfleet", "scp to all")), (20, ("jetfleet",))):
            commands = tools.send(tools.random_file(megabytes))
            compare(f"{megabytes} MB to 8 nodes", tools, commands, *names, before=_REMOVE_SENT)


def relay() -> None:
    # Two cores cannot feed 32 links of 40 Mbit/s, so those are also measured at a quarter of that.
    for count, rates in ((8, [40]), (32, [40, 10])):
        with nodes(count) as tools:
            tools.share_keys()
            commands = tools.send(tools.random_file(80))
            for rate in rates:
                shape(tools.fleet, rate)
                title = f"80 MB to {count} nodes, {rate} Mbit/s"
                compare(title, tools, commands, "jetfleet", "scp to one", before=_REMOVE_SENT)


def unchanged() -> None:
    with nodes(8, with_extras=True) as tools:
        tree = tools.fleet.project / "tree"
        for number in range(20_000):
            (tree / str(number // 200)).mkdir(parents=True, exist_ok=True)
            (tree / f"{number // 200}/{number}.txt").write_text(f"file {number}\n")
        commands = tools.synchronize(tree)
        for command in commands.values():
            tools.run(command)
        compare("20,000 unchanged files, 8 nodes", tools, commands)


def packages() -> None:
    """Each inventory has its own venv on the same nodes. The packages and torch are stand-ins."""
    with nodes(8) as tools:
        fleet, commands = tools.fleet, {}
        wheels = fleet.project / "wheels"
        standins.wheel(wheels, "numpy-1.26.4-py3-none-any.whl")
        torch = standins.torch(fleet.project, "torch-2.8.0-py3-none-any.whl")
        for count in (0, 100):
            for number in range(count):
                files = {f"p{number}/m{each}.py": "x = 1\n" for each in range(100)}
                standins.wheel(wheels, f"p{number}-1-py3-none-any.whl", files=files)
            wanted = fleet.write(f"{count}.txt", "".join(f"p{n}\n" for n in range(count)))
            variables = {"torch_wheel": torch, "wheelhouse": wheels, "require_cuda": False}
            variables |= {"python_requirements": wanted, "python_venv": f"~/venv-{count}"}
            inventory = fleet.inventory(variables)
            apply = Command([JETFLEET, "apply", inventory, "--skip-tags", "rendezvous"])
            for command in (Command([JETFLEET, "lock", inventory]), apply):
                tools.run(command)
            commands[f"{count} packages"] = apply
        compare("Re-apply with a lock, 8 nodes", tools, commands, expect="Nothing to do")


def delay() -> None:
    with nodes(8, with_extras=True) as tools:
        link = tools.fleet.popen(sys.executable, Path(__file__).with_name("delay.py"), "0.030")
        assert link.stdout.readline() == "ready\n", link.stderr.read()
        uname("uname, 8 nodes, 30 ms", tools, "jetfleet", "pdsh")
        reapply("Re-apply, 8 nodes, 30 ms", tools, "jetfleet", "pyinfra", "Ansible, Mitogen")


def large() -> None:
    with nodes(200) as tools:
        uname("uname, 200 nodes", tools, "jetfleet", "pdsh")
        reapply("Re-apply, 200 nodes", tools, "jetfleet")


PARTS = {
    part.__name__.rstrip("_"): part
    for part in (start, apply, exec_, scale, transfer, relay, unchanged, packages, delay, large)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"There is no part {unknown.pop()}. The parts are: {' '.join(PARTS)}")
    assets.prepare(slow=False)
    install_peers()
    print(
        "| Measure | Tool | Median, s | Range, s | Runs | Controller's CPU, s | All CPU, s "
        "| Largest process, MB | Sent, MB |\n|---|---|" + "--:|" * 7
    )
    for chosen in sys.argv[1:] or PARTS:
        PARTS[chosen]()
