"""The app in headless Chromium, for the tests, the benchmark and the README's screenshot."""

import contextlib
import shutil
import socket
import subprocess
import sys

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running_app(*flags, **options):
    """Start `toyformer app`, and yield its address. The options are those of `Popen`."""
    port = free_port()
    command = [sys.executable, "-m", "toyformer", "app", "--no-browser", "--port", str(port)]
    command += map(str, flags)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as app:
        try:
            assert f"127.0.0.1:{port}" in app.stdout.readline()
            yield f"http://127.0.0.1:{port}"
        finally:
            app.kill()


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield browser
        browser.close()


def slider(page, label):
    return page.locator(f"input[type=range][aria-label*='{label}']:visible")


def slide(page, label, value):
    slider(page, label).fill(f"{value:g}")
