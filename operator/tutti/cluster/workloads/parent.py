"""Kinds that are no gang themselves, but make workloads that are, as a CronJob makes Jobs."""

from typing import ClassVar

from tutti.cluster.workloads.adapter import Adapter
from tutti.cluster.workloads.paths import Path, annotations_of, dig, dotted
from tutti.model.annotations import InvalidWorkload, quote, settings_of
from tutti.model.raw import Json, Resource


class Parent:
    """Tutti neither watches nor stops such a kind. It only checks it, because nobody would see the refusal of
    a child."""

    resource: ClassVar[Resource]
    child: ClassVar[Adapter]
    spec_path: ClassVar[Path]
    """Where its children's spec is."""
    metadata_holder: ClassVar[Path] = ()
    """The object whose `metadata` its children get: by default, the parent itself."""
    updates_children: ClassVar[bool] = False
    """True if its controller may copy that metadata and spec to a child that runs, which undoes a stop."""

    @property
    def template_patterns(self) -> tuple[Path, ...]:
        return self._within(self.child.template_patterns)

    @property
    def deadline_patterns(self) -> tuple[Path, ...]:
        return self._within(self.child.deadline_patterns)

    def warnings(self, raw: Json, old: Json | None) -> list[str]:
        """What to tell whoever submits or changes it."""
        return []

    def child_of(self, raw: Json) -> Json:
        """A workload such as the parent will create. Raises InvalidWorkload if settings would miss it."""
        if self.metadata_holder and (misplaced := settings_of(annotations_of(raw))):
            raise InvalidWorkload(
                f"{quote(min(misplaced))} has no effect on a {self.resource.kind} itself; "
                f"move it to {dotted(self.metadata_holder)}.metadata.annotations"
            )
        return {
            "apiVersion": self.child.resource.api_version,
            "kind": self.child.resource.kind,
            "metadata": {
                **dig(raw, *self.metadata_holder, "metadata", default={}),
                "name": dig(raw, "metadata", "name") or self.child.slug,
                "namespace": dig(raw, "metadata", "namespace"),
            },
            "spec": dig(raw, *self.spec_path, default={}),
        }

    def _within(self, patterns: tuple[Path, ...]) -> tuple[Path, ...]:
        return tuple((*self.spec_path, *pattern[1:]) for pattern in patterns)
