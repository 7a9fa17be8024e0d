"""YAML that kubectl reads back as the same values."""

import json
import re

import yaml

from tutti.model.raw import Json

# Go's YAML parser takes these for booleans or numbers, where PyYAML sees no need for quotes.
_AMBIGUOUS = re.compile(r"[yYnN]|[-+]?[0-9.][0-9a-fA-FoOxX_.+-]*")


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else '"' if _AMBIGUOUS.fullmatch(text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(objects: list[Json]) -> str:
    """The objects as YAML in ASCII, with escapes, so that it survives any locale and any terminal."""
    # The round trip makes copies of shared parts, which would otherwise become anchors.
    return yaml.dump_all(json.loads(json.dumps(objects)), Dumper=_Dumper, sort_keys=False, width=2**20)
