"""Photographs the demo's looping task in the console. Needs Chromium, and looks best with the font Inter installed."""

import argparse
import base64
import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.console.browser import CHROMIUM, FLAGS


def photograph(console: str, picture: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[*FLAGS, "--disable-lcd-text"])
        page = browser.new_page(viewport={"width": 1280, "height": 1270})
        page.goto(f"{console}/#/default/task/fix-rounding")
        page.wait_for_selector(".timeline .evidence")
        # Playwright offers only PNG, which is twice the size, and JPEG, which smears text.
        taken = page.context.new_cdp_session(page).send("Page.captureScreenshot", {"format": "webp", "quality": 92})
        picture.write_bytes(base64.b64decode(taken["data"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path, help="the WebP file to write")
    picture = parser.parse_args().picture
    if not CHROMIUM:
        sys.exit("chromium is not on PATH")
    command = [sys.executable, "-m", "outrider_server", "demo", "--console"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            for line in demo.stdout or ():
                if found := re.search(r"console is at (\S+),", line):
                    return photograph(found[1], picture)
            sys.exit("the demo ended without serving its console")
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
