"""Fetches models into the controller's own Hugging Face cache, with the user's login and settings.

huggingface_hub is slow to import, so this module is imported only once it is needed.
"""

from __future__ import annotations

import contextlib
import io
import json
import logging
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, constants, errors, hf_hub_download
from huggingface_hub.utils.tqdm import tqdm

from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.fetcher import Requester
from jetfleet.fleet.artifacts.source import without_secrets
from jetfleet.fleet.models import selection
from jetfleet.fleet.models.settings import COMMIT, Model

_LOG_IN = "run `hf auth login` or set HF_TOKEN on this machine. The token is not sent to the nodes."
_TIMEOUT = 30

# It would print between the lines of our own display.
logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)


class HubUnreachableError(JetfleetError):
    """The hub gave no answer, so the cache is all that there is."""


def look_up(model: Model) -> str:
    """Return the commit that the hub has for the model's revision now."""
    with _explained(model):
        commit = HfApi().model_info(model.name, revision=model.revision, timeout=_TIMEOUT).sha
    if not COMMIT.fullmatch(commit or ""):
        raise JetfleetError(f"the hub names no commit for {model}")
    return str(commit)


def cached_commit(model: Model) -> str | None:
    """Return the commit that the user's own programs last fetched for that revision."""
    with contextlib.suppress(OSError, ValueError):
        commit = (_folder(model) / "refs" / model.revision).read_text()
        return commit if COMMIT.fullmatch(commit) else None
    return None


def list_files(model: Model, commit: str, patterns: Sequence[str]) -> list[str]:
    """Return the files that nodes need, of those that the hub has."""
    with _explained(model):
        names = HfApi().list_repo_files(model.name, revision=commit)
    for name in names:
        if {"", ".", ".."} & set(name.split("/")):
            raise JetfleetError(f"{model} has a file with the unsafe name {name!r}")
    for pattern in patterns:
        if not selection.choose(names, [pattern]):
            raise JetfleetError(
                f"`hf_files` has '{pattern}', which matches no file of {model}",
                evidence=f"It has {', '.join(names[:40])}",
            )
    return selection.choose(names, patterns)


def cached_files(model: Model, commit: str, patterns: Sequence[str]) -> list[str]:
    """Return the same for what the user's own programs fetched; none if any weights are absent."""
    folder = snapshot_folder(model, commit)
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    is_whole = all(selection.choose(names, [each]) for each in patterns)
    is_whole = is_whole and bool(patterns or selection.has_weights(names))
    chosen = selection.choose({*names, *_shards(folder, names)}, patterns)
    return chosen if is_whole and set(chosen) <= set(names) else []


def snapshot_folder(model: Model, commit: str) -> Path:
    return _folder(model) / "snapshots" / commit


def download(host: Requester, model: Model, commit: str, name: str) -> None:
    """Fetch one file into `snapshot_folder`."""

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options |= {"file": io.StringIO(), "disable": False}
            super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]

        def display(self, *_: Any, **__: Any) -> None:
            host.progress(f"downloading {name} of {model.name}", self.n, self.total or 0)

        def update(self, n: float | None = 1) -> None:
            host.raise_if_interrupted()
            super().update(n)

    host.raise_if_interrupted()
    with _explained(model):
        hf_hub_download(model.name, name, revision=commit, tqdm_class=Bar)


def _shards(folder: Path, names: Sequence[str]) -> Iterator[str]:
    """Yield the shards that these files name, as an index or by being one of them."""
    for name in names:
        yield from selection.shards_beside(name)
        if ".index." in name and name.endswith(".json"):
            # Not every such file is an index of weights.
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                for shard in json.loads((folder / name).read_bytes())["weight_map"].values():
                    yield posixpath.join(posixpath.dirname(name), shard)


def _folder(model: Model) -> Path:
    return Path(constants.HF_HUB_CACHE).expanduser() / f"models--{model.name.replace('/', '--')}"


@contextlib.contextmanager
def _explained(model: Model) -> Iterator[None]:
    hub = without_secrets(constants.ENDPOINT)
    try:
        yield
    except errors.GatedRepoError:
        hint = f"Accept its terms at {hub}/{model.name}, and {_LOG_IN}"
        raise JetfleetError(f"the model {model.name} is gated", hint=hint) from None
    except errors.RevisionNotFoundError:
        hint = "Correct what follows the @ in `hf_models`, or run `jetfleet lock --upgrade`."
        raise JetfleetError(f"{hub} does not have that revision of {model}", hint=hint) from None
    # The errors of its HTTP and Xet libraries differ between releases.
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            hint = f"Correct `hf_models`. If the model is private, {_LOG_IN}"
            raise JetfleetError(f"{hub} does not offer the model {model}", hint=hint) from None
        if isinstance(error, OSError) and error.filename:
            hint = f"Models are kept in {constants.HF_HUB_CACHE}; HF_HOME moves them."
            message = f"on the controller, {error.filename}: {error.strerror}"
            raise JetfleetError(message, hint=hint) from None
        cause = f"HTTP status {status}" if status else str(error).partition("\n")[0]
        raise HubUnreachableError(
            f"could not fetch {model} from {hub}",
            evidence=cause.partition("?")[0] or type(error).__name__,
            hint="Run again once this machine reaches it. HF_ENDPOINT names a mirror.",
        ) from None
