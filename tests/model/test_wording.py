"""Counts agree with their nouns and verbs, in the helpers and wherever a message is made."""

import re
from pathlib import Path

import tutti
from tutti.model.wording import out_of, plural, some, subject


def test_nouns_and_verbs_agree_with_their_counts():
    assert [plural(n, "GPU") for n in (0, 1, 1.5, 1234567)] == ["0 GPUs", "1 GPU", "1.5 GPUs", "1234567 GPUs"]
    assert [subject(n, "member", "are up") for n in (1, 2)] == ["1 member is up", "2 members are up"]
    assert [out_of(*counts, "pod", "fit") for counts in ((0, 1), (0, 8), (1, 8), (4, 8))] == [
        "0 of 1 pod fits",
        "0 of 8 pods fit",
        "1 of 8 pods fits",
        "4 of 8 pods fit",
    ]
    assert out_of(1, 2, "pod", "have started", "of role a") == "1 of 2 pods of role a has started"


def test_a_long_list_is_cut_short():
    assert (some("ab", 2), some("abcde", 2)) == ("a, b", "a, b and 3 more")


def test_no_message_leaves_the_plural_to_the_reader():
    sources = Path(tutti.__file__).parent.rglob("*.py")
    assert [
        path.name for path in sources if re.search(r"[ }](?!quoted)[a-zA-Z]+\(s\)", path.read_text())
    ] == []
