"""`tutti doctor` on a Kubernetes that Tutti was not tested with."""

from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from tutti.cli.doctor.findings import collect
from tutti.cli.doctor.surroundings import NEWEST_TESTED, kubernetes


@pytest.mark.parametrize(("later", "suffix"), [(-1, "0"), (0, "99-gke.1"), (1, "0-eks-a1"), (100, "1")])
async def test_only_a_newer_minor_version_is_a_warning(later, suffix):
    answer = {"gitVersion": f"v1.{NEWEST_TESTED[1] + later}.{suffix}"}
    client = SimpleNamespace(server="", call=AsyncMock(return_value=answer), get=AsyncMock(return_value=None))
    levels = [each.level for each in await collect(kubernetes(client)) if "newer" in each.text]
    assert levels == (["warning"] if later > 0 else [])
