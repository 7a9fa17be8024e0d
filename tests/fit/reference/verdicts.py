"""The allocator's recorded verdicts. Those of the random cases are one letter each: true, false or error."""

import hashlib
import json
from pathlib import Path

from tests.fit.reference import allocator_cases

FILE = Path(__file__).with_name("verdicts.json")


def recorded():
    return json.loads(FILE.read_text())


def digest():
    """Changes with the cases, so that a verdict is not taken for that of another question."""
    questions = [*allocator_cases.DIRECTED.values(), *map(allocator_cases.random_case, range(100))]
    asked = [[each["spec"] for each in (*question["Slices"], *question["Claims"])] for question in questions]
    return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:16]
