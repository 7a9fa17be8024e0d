"""Headless Chromium, driven through its DevTools protocol. It can reach only loopback."""

import asyncio
import base64
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from tests.support.waiting import eventually

_KEY_CODES = {"Tab": 9, "Enter": 13}


class Browser:
    def __init__(self, socket):
        self._socket, self._numbers = socket, itertools.count(1)
        self.complaints = []
        """Uncaught exceptions, and whatever the page's security policy refused."""

    async def send(self, method, **params):
        number = next(self._numbers)
        await self._socket.send_json({"id": number, "method": method, "params": params})
        while (message := await self._socket.receive_json()).get("id") != number:
            event = message.get("params", {})
            if "exceptionDetails" in event or event.get("entry", {}).get("source") == "security":
                self.complaints.append(event)
        assert "error" not in message, message
        return message["result"]

    async def run(self, script):
        answer = await self.send("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    async def open(self, address):
        await self.run("window.left = true")
        await self.send("Page.navigate", url=address)
        await self.until("!window.left && document.readyState == 'complete'")

    async def until(self, script):
        return await eventually(lambda: self.run(script), script)

    async def texts(self, selector):
        """The text of each element that matches, with single spaces."""
        found = await self.run(
            f"[...document.querySelectorAll({selector!r})].map(e => e.innerText || e.textContent)"
        )
        return [" ".join(text.split()) for text in found]

    async def shows(self, selector, text):
        """Wait, without reloading, until an element that matches has the text."""

        async def is_shown():
            found = await self.texts(selector)
            assert any(text in each for each in found), found
            return True

        await eventually(is_shown, f"{selector} shows {text}")

    async def press(self, *keys):
        for key in keys:
            text = {"Enter": "\r", "Tab": ""}.get(key, key)
            for kind in ("keyDown", "keyUp"):
                code = _KEY_CODES.get(key, 0)
                await self.send(
                    "Input.dispatchKeyEvent", type=kind, key=key, text=text, windowsVirtualKeyCode=code
                )

    async def emulate(self, width=1280, height=800, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        await self.send("Emulation.setDeviceMetricsOverride", **size)
        await self.send(
            "Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}]
        )

    async def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode((await self.send("Page.captureScreenshot"))["data"]))


@asynccontextmanager
async def chromium():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "install Chromium, or set $CHROMIUM"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [
            *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
            *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            *("--remote-debugging-port=0", f"--user-data-dir={profile}"),
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        ]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = await asyncio.create_subprocess_exec(
            program, *flags, "about:blank", start_new_session=True, **quiet
        )
        try:
            announced = Path(profile, "DevToolsActivePort")
            port, *_ = await eventually(
                lambda: announced.exists() and announced.read_text().split(), timeout=180
            )
            async with aiohttp.ClientSession() as http:
                tab = await (await http.put(f"http://127.0.0.1:{port}/json/new")).json()
                async with http.ws_connect(tab["webSocketDebuggerUrl"], max_msg_size=0) as socket:
                    browser = Browser(socket)
                    for method in ("Runtime.enable", "Log.enable", "Page.bringToFront"):
                        await browser.send(method)
                    await browser.emulate()
                    yield browser
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
