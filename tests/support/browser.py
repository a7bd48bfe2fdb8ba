"""Drives headless Chromium through its DevTools pipe, which opens no socket."""

import base64
import json
import os
import select
import shutil
import subprocess

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
_FLAGS = (
    "--headless --no-sandbox --disable-gpu --hide-scrollbars --remote-debugging-pipe "
    "--no-first-run --disable-background-networking --disable-component-update "
    "--disable-dev-shm-usage --disable-crash-reporter"
)


class Browser:
    """One tab, at the width of a laptop."""

    def __init__(self, profile):
        commands, self._commands = os.pipe()
        self._replies, replies = os.pipe()
        # Chromium reads descriptor 3 and writes descriptor 4.
        self._process = subprocess.Popen(
            [
                *("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM),
                *_FLAGS.split(),
                "--host-resolver-rules=MAP * ~NOTFOUND",
                f"--user-data-dir={profile}",
            ],
            stdin=commands,
            stdout=replies,
        )
        os.close(commands)
        os.close(replies)
        self._buffer, self._count, self._session, self.events = b"", 0, {}, []
        tab = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=tab, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1280, 800)

    def close(self):
        os.close(self._commands)  # Chromium exits when its pipe closes.
        self._process.wait(60)
        os.close(self._replies)

    def call(self, method, **params):
        self._count += 1
        command = {"id": self._count, "method": method, "params": params, **self._session}
        os.write(self._commands, json.dumps(command).encode() + b"\0")
        while (reply := self._read()).get("id") != self._count:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _read(self):
        while b"\0" not in self._buffer:
            assert select.select([self._replies], [], [], 300)[0], "Chromium does not answer"
            part = os.read(self._replies, 1 << 20)
            assert part, "Chromium has exited"
            self._buffer += part
        text, self._buffer = self._buffer.split(b"\0", 1)
        self.events.append(json.loads(text))
        return self.events[-1]

    def _seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def resize(self, width, height, scale=1):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=scale,
            mobile=False,
        )

    def open(self, page, scheme="light"):
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[preference])
        self.events.clear()
        self.call("Page.navigate", url=page.as_uri())
        while not self._seen("Page.loadEventFired"):
            self._read()

    @property
    def errors(self):
        logged = [
            found for found in self._seen("Log.entryAdded") if found["entry"]["level"] == "error"
        ]
        return logged + self._seen("Runtime.exceptionThrown")

    @property
    def requests(self):
        return [found["request"]["url"] for found in self._seen("Network.requestWillBeSent")]

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def text(self, selector):
        words = self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")
        return " ".join(words.split())

    def press(self, *keys):
        for key in keys:
            code = {"Tab": 9, "Enter": 13}.get(key, 0)
            typed = {"text": "\r"} if key == "Enter" else {}
            for kind, extra in (("keyDown", typed), ("keyUp", {})):
                self.call(
                    "Input.dispatchKeyEvent",
                    type=kind,
                    key=key,
                    windowsVirtualKeyCode=code,
                    **extra,
                )

    def drag(self, selector, start, end):
        """Across an element, between two fractions of its width."""
        box = self.evaluate(
            f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()"
        )
        for kind, at in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            x, y = box["x"] + at * box["width"], box["y"] + box["height"] / 2
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
