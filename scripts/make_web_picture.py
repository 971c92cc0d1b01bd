"""Makes docs/web.png: opens `ccmux demo --web` in headless Chromium, and puts four of its pages side by side."""

import base64
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.mux import Mux
from tests.support.web import PHONE, Web, chromium, device, open_tab, press, see

PICTURE = Path(__file__).resolve().parents[1] / "docs/web.png"
FRAME = "width: 360px; margin: 8px; border: 1px solid #8886; border-radius: 24px"


def take_shots(page, link):
    def shot(scheme):
        page.emulate_media(color_scheme=scheme)
        return page.screenshot(animations="disabled")

    page.goto(link)
    see(page, "Where should the cache live?")
    page.locator(".options[aria-disabled=true]").first.wait_for(state="detached")
    yield shot("light")
    page.get_by_role("link").filter(has_text="fix-rounding").click()
    open_tab(page, "Screen")
    see(page, "Do you want to make this edit")
    yield shot("dark")
    open_tab(page, "Chat")
    press(page, "Approve")
    see(page, "48 tests pass")
    see(page.locator(".session header"), "idle")
    yield shot("light")
    open_tab(page, "Changes")
    see(page, "return round(")
    yield shot("dark")


def main():
    mux = Mux()
    mux.env["TMPDIR"] = str(mux.root)
    try:
        with chromium(shutil.which("chromium")) as browser, device(browser, PHONE) as page:
            web = Web(mux, command=("demo", "--web"))
            shots = [base64.b64encode(shot).decode() for shot in take_shots(page, web.link)]
            web.stop()
            sheet = browser.new_page(viewport={"width": 378 * len(shots), "height": 758})
            images = "".join(f'<img style="{FRAME}" src="data:image/png;base64,{shot}">' for shot in shots)
            sheet.set_content(f'<body style="display: flex; margin: 0">{images}')
            sheet.screenshot(path=PICTURE, omit_background=True)
    finally:
        mux.close()


if __name__ == "__main__":
    main()
