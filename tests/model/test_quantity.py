import pytest

from tutti.model.quantity import LARGEST, capped_quantity, format_quantity, parse_quantity


@pytest.mark.parametrize(
    ("text", "milli"),
    [
        ("1", 1000),
        (2, 2000),
        ("0.1", 100),
        ("500m", 500),
        ("1n", 1),
        ("1.5Ki", 1_536_000),
        ("2E", 2 * 10**21),
        ("2E3", 2_000_000),
        ("-.5", -500),
        ("1e-999999999", 1),
        ("0e999999999", 0),
        ("9223372036854775807", LARGEST),
    ],
)
def test_parsing_is_exact(text, milli):
    assert parse_quantity(text) == milli


@pytest.mark.parametrize(
    "text", ["", "NaN", "inf", "1K", "1 Gi", "1_000", "\u0663", "8Ei", "1e999999999", "9" * 5000]
)
def test_what_is_unreadable_or_absurd_is_refused(text):
    with pytest.raises(ValueError, match="quantity"):
        parse_quantity(text)


def test_an_offer_is_capped_instead():
    assert [capped_quantity(text) for text in ("1e400", "9" * 5000, "-1e400", "x")] == [
        LARGEST,
        LARGEST,
        0,
        0,
    ]


@pytest.mark.parametrize("text", ["0", "1500m", "8", "1024", "80Gi", "2G", "100001"])
def test_formatting_round_trips(text):
    assert format_quantity(parse_quantity(text)) == text
