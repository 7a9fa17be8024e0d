"""Who gets an answer from the page's server."""

import pytest
from yarl import URL

from tests.support.commands import recorded_group
from tests.support.ui import fetch, page_of_values
from tutti.cli.common import Problem
from tutti.cli.ui.command import listen


@pytest.fixture
async def gangs():
    async with page_of_values([recorded_group("private-name", {})]) as (address, _):
        yield address + "gangs"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "127.0.0.1.example.test:80"},
        {"Host": "localhost@example.test"},
        {"Origin": "https://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
async def test_other_sites_and_hosts_are_refused(gangs, headers):
    answer = await fetch(gangs, **headers)
    assert answer.status == 403 and "private-name" not in answer.page


@pytest.mark.parametrize("headers", [{}, {"Host": "localhost:9000", "Origin": "http://localhost:9000"}])
async def test_the_printed_address_opens_also_through_a_tunnel(gangs, headers):
    answer = await fetch(gangs, **headers)
    assert answer.status == 200 and "private-name" in answer.page
    assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert "unsafe" not in answer.headers["Content-Security-Policy"]
    assert answer.headers["Referrer-Policy"] == "no-referrer" and "Set-Cookie" not in answer.headers


@pytest.mark.parametrize("path", ["/", "/gangs", "/ui.css", f"/{'0' * 32}/gangs", "/é/gangs"])
async def test_knowing_the_port_is_not_enough(gangs, path):
    answer = await fetch(URL(gangs).with_path(path))
    assert answer.status == 403 and URL(gangs).parts[1] not in answer.page


async def test_each_start_has_its_own_secret(gangs):
    async with page_of_values([]) as (other, _):
        assert URL(other).parts[1] != URL(gangs).parts[1]


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
async def test_it_only_reads(gangs, method):
    assert (await fetch(gangs, method)).status == 405


def test_it_listens_on_loopback_and_names_a_port_that_is_taken():
    with listen(0) as taken:
        host, port = taken.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(Problem, match=f"port {port}: .*in use; choose another --port"):
            listen(port)
