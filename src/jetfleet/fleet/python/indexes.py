"""Where packages are looked for: pip's configuration, and a requirements file's options."""

from __future__ import annotations

import ast
import contextlib
import functools
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.source import without_secrets
from jetfleet.fleet.python.origin import Kind, Origin
from jetfleet.fleet.python.requirements import Line, Requirements
from jetfleet.fleet.python.requirements_file import read_requirements

# Later ones win, as in pip.
_SECTIONS = ("global", "install", "download", ":env:")
_LISTS = ("extra-index-url", "find-links", "trusted-host", "constraint")
_UV_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}


@dataclass(frozen=True)
class Indexes:
    """pip's settings, which uv does not read itself. pip is asked only when one is used."""

    requirements: Requirements

    def values(self, option: str) -> list[str]:
        """Return the values from pip's configuration, and then those from the file."""
        text = _pip_config(_pip_variables()).get(option, "")
        configured = text.split() if option in _LISTS else filter(None, [text])
        return [*configured, *self.requirements.options.get(option, ())]

    def value(self, option: str) -> str:
        return next(reversed(self.values(option)), "")

    def names(self, option: str) -> list[str]:
        """Return the packages that an option such as `no-binary` lists."""
        return re.findall(r"[^,\s]+", ",".join(self.values(option)))

    def is_set(self, flag: str) -> bool:
        return self.value(flag).lower() in ("1", "true", "yes", "on", "y", "t")

    def links(self, *, only_local: bool) -> Iterator[str]:
        """Yield the URLs of `find-links`. As pip does, leave out a path that does not exist."""
        for link in self.values("find-links"):
            if link.startswith(("http://", "https://")):
                yield from () if only_local else [link]
            elif (path := Path(Origin.parse(link).location).expanduser().absolute()).exists():
                yield path.as_uri()

    def constraints(self) -> list[Line]:
        """Return the lines of the constraints files that pip's configuration names."""
        paths = (Path(Origin.parse(name).location) for name in self.values("constraint"))
        return [line for path in paths for line in read_requirements(path).lines]

    def git_environment(self) -> dict[str, str]:
        """Return the environment for git, in which a credential helper has the addresses' logins.

        git puts an address on command lines, where every user of the controller can read it.
        """
        env = {name: value for name, value in os.environ.items() if name != "GIT_DIR"}
        settings, of_hosts = [("core.autocrlf", "no")], []
        for number, origin in enumerate(self._origins()):
            if origin.kind is not Kind.GIT or origin.public == origin:
                continue
            parts, url = urlsplit(origin.location), origin.public.location
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            env[f"JETFLEET_LOGIN_{number}"] = f"username={user}\npassword={password}\n"
            helper = f'!answer() {{ printf %s "$JETFLEET_LOGIN_{number}"; }}; answer'
            if password:
                # Turns off the user's own helpers, which are asked only for a missing password.
                settings.append((f"credential.{url}.helper", ""))
            settings.append((f"credential.{url}.username", user))
            settings.append((f"credential.{url}.helper", helper))
            # As a last resort for the host's other repositories, which may be its submodules.
            of_hosts.append((f"credential.{urljoin(url, '/')}.helper", helper))
        first = int(env.get("GIT_CONFIG_COUNT") or 0)
        for number, (name, value) in enumerate([*settings, *of_hosts], first):
            env |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
            env["GIT_CONFIG_COUNT"] = str(number + 1)
        return env

    def _origins(self) -> list[Origin]:
        lines = (*self.requirements.lines, *self.requirements.constraints, *self.constraints())
        return [line.origin for line in lines if line.origin]

    def uv_environment(self) -> dict[str, str]:
        """Return the settings as uv's variables. On a command line, passwords would show."""
        found = {variable: self.value(option) for option, variable in _UV_VARIABLES.items()}
        found["UV_EXTRA_INDEX_URL"] = " ".join(self.values("extra-index-url"))
        found["UV_INSECURE_HOST"] = " ".join(self.values("trusted-host"))
        seconds = self.value("timeout") or self.value("default-timeout")
        found["UV_HTTP_TIMEOUT"] = seconds.partition(".")[0].lstrip("0")
        return {variable: value for variable, value in found.items() if value}

    def with_login(self, location: str) -> str:
        """Give an address back the login or token that was kept out of the lock and the cache."""
        direct = (each.location for each in self._origins())
        location = next((each for each in direct if without_secrets(each) == location), location)
        parts = urlsplit(location)
        if parts.scheme not in ("http", "https") or parts.username:
            return location
        for option in ("index-url", "extra-index-url", "find-links"):
            for index in map(urlsplit, self.values(option)):
                login, _, host = index.netloc.rpartition("@")
                if login and (index.scheme, host) == (parts.scheme, parts.netloc):
                    return parts._replace(netloc=index.netloc).geturl()
        import netrc

        with contextlib.suppress(OSError, netrc.NetrcParseError):
            if found := netrc.netrc(os.getenv("NETRC")).authenticators(parts.hostname or ""):
                login = f"{quote(found[0], safe='')}:{quote(found[2] or '', safe='')}"
                return parts._replace(netloc=f"{login}@{parts.netloc}").geturl()
        return location

    def download_options(self, url: str) -> dict[str, Any]:
        """Return pip's certificates, trusted hosts and proxy as options of requests."""
        parts, proxy = urlsplit(url), self.value("proxy")
        options: dict[str, Any] = {"cert": self.value("client-cert") or None}
        options |= {"proxies": {"http": proxy, "https": proxy}} if proxy else {}
        if {parts.hostname, f"{parts.hostname}:{parts.port}"} & {*self.values("trusted-host")}:
            options["verify"] = False
        elif cert := self.value("cert"):
            options["verify"] = cert
        return options


def _pip_variables() -> frozenset[tuple[str, str]]:
    return frozenset(item for item in os.environ.items() if item[0].startswith("PIP_"))


@functools.cache
def _pip_config(_variables: object) -> dict[str, str]:
    command = [sys.executable, "-Im", "pip", "config", "list"]
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if ended.returncode:
        raise JetfleetError(
            "pip cannot read its configuration",
            evidence=without_secrets(ended.stdout + ended.stderr).strip(),
            hint="Correct it, so that `pip config list` works on the controller.",
        )
    found = re.findall(r"(?m)^([\w:]+)\.([\w-]+)=(.+)$", ended.stdout)
    return {
        option: ast.literal_eval(value).strip()
        for wanted in _SECTIONS
        for section, option, value in found
        if section == wanted
    }
