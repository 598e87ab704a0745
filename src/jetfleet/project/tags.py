"""Decides which steps `--tags` and `--skip-tags` leave to run."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from jetfleet.project.layout import is_bundled
from jetfleet.project.model import Play, Step, possible_steps

SPECIAL_TAGS = frozenset({"all", "always", "never", "tagged", "untagged"})
# A project's copy of site.yaml tags these steps with the names of the roles that need them.
_SHARED_TASKS = ("offline_check", "storage", "jetpack_components")


@dataclass(frozen=True)
class TagSelection:
    """Selects steps as Ansible does. A role's name also works as a tag, unless a task uses it."""

    only: Collection[str] = ()
    skip: Collection[str] = ()
    # The tags written in the user's own plays and roles.
    written: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, plays: Iterable[Play], only: Collection[str], skip: Collection[str]
    ) -> TagSelection:
        own = [play for play in plays if (only or skip) and not is_bundled(play.folder)]
        steps = (
            s for play in own for s in possible_steps(play) if s.spec.name not in _SHARED_TASKS
        )
        return cls(only, skip, frozenset(tag for step in steps for tag in step.context.tags))

    def role_tags(self, step: Step) -> set[str]:
        """Return the names of the step's roles that work as tags."""
        roles = [use.role for use in step.context.role_uses]
        names = {r.name for r in roles if r.name not in self.written or is_bundled(r.path)}
        return names - SPECIAL_TAGS

    @property
    def skips_implicit_steps(self) -> bool:
        """Whether `always` is skipped, which in Ansible also skips flushing handlers and marking
        roles as complete.
        """
        return "always" in self.skip or "tagged" in self.skip

    def selects(self, step: Step) -> bool:
        tags = step.context.tags
        names = tags | self.role_tags(step) | {"tagged" if tags else "untagged"}
        if "all" in self.skip:
            is_skipped = "always" not in tags or "always" in self.skip
        else:
            is_skipped = not names.isdisjoint(self.skip)
        if is_skipped or "always" in tags:
            return not is_skipped
        if "never" in tags:
            return not tags.isdisjoint(self.only)
        return not self.only or "all" in self.only or not names.isdisjoint(self.only)
