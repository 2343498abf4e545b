"""The app answers only to this machine's own names."""

import contextlib
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests import browser
from tests.helpers import environment


def status_of(port, method, path, host):
    with contextlib.closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, headers={"Host": host})
        return connection.getresponse().status


@pytest.mark.slow
def test_a_request_for_another_host_is_refused():
    # Gradio's routes and the app's own, each with its usual answer to an empty request.
    expected_statuses = {
        ("GET", "/"): 200,
        ("GET", "/config"): 200,
        ("GET", "/picture.none"): 404,
        ("POST", "/view"): 422,
    }
    with browser.running_app("--charset", "kana", env=environment()) as address:
        port = urlsplit(address).port
        for request, status in expected_statuses.items():
            for host in (f"127.0.0.1:{port}", f"localhost:{port}", f"[::1]:{port}", "localhost"):
                assert status_of(port, *request, host) == status, (request, host)
            for host in ("other.invalid", f"other.invalid:{port}", "localhost.other.invalid"):
                assert status_of(port, *request, host) == 400, (request, host)
