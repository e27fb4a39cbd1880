"""Have a Chromium make a picture or a PDF of a page, over its DevTools pipe.

The page is handed over the pipe too, so the browser opens no file, port or address.
"""

import base64
import json
import math
import os
import select
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

VARIABLE = "RUNWATCH_CHROMIUM"
NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "chrome-headless-shell",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
WIDTH = 1000
# Beyond this Chromium cannot draw a picture in one piece.
TALLEST = 16_000
TIME_LIMIT_S = 45.0

Printing = Literal["png", "first-screen", "pdf"]

_OTHER_FORMATS = "HTML and Markdown need no browser."
_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-crash-reporter",
    "--disable-default-apps",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    # Parts of a browser's window that Chromium would draw although it has none, and services.
    "--disable-features=InitialWebUI,WebUIOmniboxAimPopup,WebUIOmniboxPopup,WebUIReloadButton,"
    "MediaRouter,OptimizationHints,SpareRendererForSitePerProcess,Translate",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-default-browser-check",
    "--no-first-run",
    "--no-pings",
    "--no-proxy-server",
    "--no-startup-window",
    "--password-store=basic",
    "--use-mock-keychain",
)
# The rest of the environment holds tokens and the notifier's secrets.
_INHERITED = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "FONTCONFIG_FILE", "FONTCONFIG_PATH")
# Chromium reads descriptor 3 and writes 4, and subprocess can only place 0 to 2.
_PLUMBING = ("/bin/sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh")
_PAGE_NUMBERS = (
    '<div style="width:100%;margin:0 0.45in;font:8px sans-serif;color:#555;display:flex;'
    'justify-content:space-between"><span class="title"></span>'
    '<span><span class="pageNumber"></span> of <span class="totalPages"></span></span></div>'
)

# However many are asked for at once, they must not take the machine from the monitor.
_one_at_a_time = threading.Lock()


class BrowserError(Exception):
    pass


class NoBrowserError(BrowserError):
    pass


class _EndedError(BrowserError):
    pass


def find_browser(setting: str | None) -> str:
    for key, named in ((VARIABLE, os.environ.get(VARIABLE)), ("handover.browser", setting)):
        if named and (found := shutil.which(Path(named).expanduser())):
            return str(Path(found).absolute())
        if named:
            raise NoBrowserError(
                f"{key} names {named}, which is not a program here. Install Chromium or Chrome, "
                f"or correct the name. {_OTHER_FORMATS}"
            )
    for found in filter(None, map(shutil.which, NAMES)):
        return str(Path(found).absolute())
    raise NoBrowserError(
        "A PNG or a PDF needs Chromium or Chrome, and none is on PATH. Install one (on Debian: "
        f"apt install chromium), or name it in {VARIABLE} or in the policy's handover.browser. "
        f"{_OTHER_FORMATS}"
    )


def printed(html: str, kind: Printing, program: str, time_limit_s: float = TIME_LIMIT_S) -> bytes:
    with _one_at_a_time:
        deadline = time.monotonic() + time_limit_s
        # Chromium's sandbox refuses root, and most containers refuse the sandbox.
        if os.geteuid() != 0:
            with suppress(_EndedError), _started(program, deadline) as browser:
                return _print(browser, html, kind)
        with _started(program, deadline, "--no-sandbox") as browser:
            return _print(browser, html, kind)


class _Browser:
    def __init__(self, process: subprocess.Popen[bytes], deadline: float, log: Path) -> None:
        assert process.stdin and process.stdout, "both are pipes"
        self._to, self._from = process.stdin.fileno(), process.stdout.fileno()
        os.set_blocking(self._to, False)
        self._deadline, self._log = deadline, log
        self._unread = bytearray()
        self._asked = 0
        self.tab: dict[str, str] = {}

    def ask(self, method: str, **parameters: Any) -> Any:
        self._asked += 1
        request = {"id": self._asked, "method": method, "params": parameters, **self.tab}
        unsent = memoryview(json.dumps(request).encode() + b"\0")
        while unsent:
            self._wait(self._to, select.POLLOUT)
            try:
                unsent = unsent[os.write(self._to, unsent) :]
            except BrokenPipeError:
                raise self._ended() from None
        while (answer := self._next_message()).get("id") != self._asked:
            if answer.get("method") == "Inspector.targetCrashed":
                raise self._ended()
        if "error" in answer:
            raise BrowserError(f"the browser refused {method}: {answer['error'].get('message')}")
        return answer["result"]

    def _next_message(self) -> Any:
        while (end := self._unread.find(b"\0")) < 0:
            self._wait(self._from, select.POLLIN)
            if not (more := os.read(self._from, 1 << 20)):
                raise self._ended()
            self._unread += more
        message, self._unread = self._unread[:end], self._unread[end + 1 :]
        return json.loads(message)

    def _wait(self, descriptor: int, event: int) -> None:
        poll = select.poll()
        poll.register(descriptor, event)
        if not poll.poll(max(0, self._deadline - time.monotonic()) * 1000):
            raise BrowserError(f"the browser did not finish in time. {_OTHER_FORMATS}")

    def _ended(self) -> BrowserError:
        said = self._log.read_text(errors="replace").strip().splitlines()
        cause = f": {said[-1][:300]}" if said else ""
        return _EndedError(f"the browser ended before it had drawn the handover{cause}")


@contextmanager
def _started(program: str, deadline: float, *flags: str) -> Iterator[_Browser]:
    with tempfile.TemporaryDirectory(prefix="runwatch-", ignore_cleanup_errors=True) as home:
        log = Path(home) / "log"
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        with log.open("wb") as errors:
            process = subprocess.Popen(
                [*_PLUMBING, program, *_FLAGS, *flags, f"--user-data-dir={home}/profile"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                cwd=home,
                # Chromium makes a socket under TMPDIR, and dies if that path is a long one.
                env={**inherited, "HOME": home, "TMPDIR": ".", "PATH": _path(inherited)},
                start_new_session=True,
            )
        with process:
            try:
                yield _Browser(process, deadline, log)
            finally:
                # Nothing in the profile is worth an orderly end. The group holds its helpers too.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)


def _path(environment: dict[str, str]) -> str:
    """Debian starts Chromium from a script, which needs the system's own programs."""
    return os.pathsep.join(filter(None, (environment.get("PATH"), os.defpath)))


def _print(browser: _Browser, html: str, kind: Printing) -> bytes:
    tab = browser.ask("Target.createTarget", url="about:blank")["targetId"]
    attached = browser.ask("Target.attachToTarget", targetId=tab, flatten=True)
    browser.tab = {"sessionId": attached["sessionId"]}
    screen = {"width": WIDTH, "deviceScaleFactor": 1, "mobile": False}
    browser.ask("Emulation.setDeviceMetricsOverride", height=600, **screen)
    browser.ask("Page.setDocumentContent", frameId=tab, html=html)
    drawn = browser.ask(
        "Runtime.evaluate",
        expression="""(async () => {
            while (document.readyState !== "complete") await new Promise(go => setTimeout(go, 20));
            await window.drawn;
            const foot = part => document.querySelector(part).getBoundingClientRect().bottom;
            return {"png": foot("html"), "first-screen": foot(".tiles") + 28};
        })()""",
        returnByValue=True,
        awaitPromise=True,
    )
    if "exceptionDetails" in drawn:
        cause = drawn["result"].get("description", "").partition("\n")[0]
        raise BrowserError(f"the browser could not draw the charts: {cause}")
    if kind != "pdf":
        height = min(math.ceil(drawn["result"]["value"][kind]), TALLEST)
        browser.ask("Emulation.setDeviceMetricsOverride", height=height, **screen)
        answer = browser.ask("Page.captureScreenshot", format="png")
    else:
        answer = browser.ask(
            "Page.printToPDF",
            printBackground=True,
            # A4, with the page laid out as wide as it is in the picture.
            paperWidth=8.27,
            paperHeight=11.69,
            marginLeft=0.2,
            marginRight=0.2,
            marginBottom=0.55,
            scale=(8.27 - 0.4) * 96 / WIDTH,
            displayHeaderFooter=True,
            headerTemplate="<span></span>",
            footerTemplate=_PAGE_NUMBERS,
        )
    return base64.b64decode(answer["data"])
