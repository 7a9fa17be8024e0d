from pathlib import Path

import tutti
from tutti.model.gang_status import PodGroupStatus
from tutti.model.updates import updated


def test_an_update_changes_only_the_given_fields_of_a_copy():
    status = PodGroupStatus(retries=1, reason="Backoff")
    assert updated(status, retries=1, reason=None, attempt=2) == PodGroupStatus(retries=1, attempt=2)
    assert status == PodGroupStatus(retries=1, reason="Backoff")


def test_an_update_that_changes_nothing_makes_no_copy():
    status = PodGroupStatus(retries=1)
    assert updated(status, retries=1, reason=None) is status


def test_no_other_module_copies_api_objects_past_mypy():
    root = Path(tutti.__file__).parent
    users = [path for path in root.rglob("*.py") if "model_copy(" in path.read_text(encoding="utf-8")]
    assert users == [root / "model" / "updates.py"], "use tutti.model.updates.updated"
