"""Write crds/ from the API types."""

from pathlib import Path

import yaml

from tutti.model.crds import custom_resource_definitions

HEADER = "# Generated from operator/tutti/model by `make generate`. Do not edit.\n"

if __name__ == "__main__":
    folder = Path(__file__).resolve().parent.parent / "crds"
    folder.mkdir(exist_ok=True)
    for definition in custom_resource_definitions():
        text = yaml.safe_dump(definition, sort_keys=False, width=110, allow_unicode=True)
        (folder / f"{definition['metadata']['name']}.yaml").write_text(HEADER + text, encoding="utf-8")
