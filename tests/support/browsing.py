"""Real Chromium, kept off the network, and a watch on all that its pages do wrong."""

import shutil
from contextlib import contextmanager

from tests.support.needs import lacking, starting

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    starting("a browser")
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        lacking("Chromium is not on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_FLAGS) as browser:
        yield browser


class Visitor:
    """One person's browser. `faults` gathers console errors, dialogs and requests to other hosts."""

    def __init__(self, browser, url, **options):
        self.context = browser.new_context(base_url=url, **options)
        self.context.set_default_timeout(60_000)
        self.page, self.faults = self.context.new_page(), []
        self.page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.faults.append("a dialog"), dialog.dismiss()))
        self.page.on("request", lambda request: request.url.startswith(f"{url}/") or self.faults.append(request.url))

    def sign_in(self, link, name="Ann"):
        self.page.goto(link)
        self.fill("Your name", name)
        self.press("Sign in")
        self.page.get_by_role("navigation", name="Main").wait_for()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()

    def fill(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)

    def sees(self, heading):
        self.page.get_by_role("heading", name=heading).first.wait_for()
        self.page.wait_for_load_state()

    @property
    def text(self):
        return " ".join(self.page.locator("main").inner_text().split())

    def serious_findings(self):
        """The driver evaluates axe, so the page's own policy stays in force."""
        from axe_playwright_python.sync_playwright import Axe

        found = Axe().run(self.page).response["violations"]
        return [(one["id"], one["nodes"][0]["html"][:200]) for one in found if one["impact"] in ("serious", "critical")]

    def findings_on_both_screens(self):
        """Checks the page as it stands on a phone in the dark, and then on a desktop in the light."""
        found = []
        for width, scheme in ((390, "dark"), (1440, "light")):
            self.page.set_viewport_size({"width": width, "height": 800})
            self.page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            too_wide = self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
            found += self.serious_findings() + ["too wide"] * too_wide
        return found
