"""The tasks by which the roles list and install apt packages. Only installing needs root."""

import re
from typing import Iterator, List

from jetfleet.node.apt import packages
from jetfleet.node.apt.apt_get import AptGet
from jetfleet.node.model import Change, Result, task
from jetfleet.node.runtime import Node


@task
def read_packages(node: Node, *, names: List[str]) -> Result:
    """Return the `versions` of those that are installed."""
    return {"versions": packages.installed_versions(names)}


@task
def read_sources(node: Node) -> Result:
    """Return the `urls` of apt's http and https sources, without their logins."""
    table = AptGet(node).ask("apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)")
    found = re.findall(r"^(https?://)(?:[^/\s]*@)?(\S+)", table, re.MULTILINE)
    return {"urls": sorted({scheme + rest for scheme, rest in found})}


@task
def install_packages(node: Node, *, names: List[str]) -> Iterator[Change]:
    yield from packages.install(AptGet(node), names)
