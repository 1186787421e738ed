"""Debian's Chromium, headless, on the dashboard."""

import json
import shutil
from pathlib import Path
from urllib.parse import urlsplit

from farm import wait_for
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.utils import is_url_connectable


class LoopbackService(webdriver.ChromeService):
    """Selenium looks for its driver at "localhost", which a system without /etc/hosts does not resolve."""

    @property
    def service_url(self):
        return f"http://127.0.0.1:{self.port}"

    def is_connectable(self):
        return is_url_connectable(self.port, "127.0.0.1")


class Browser:
    available = bool(shutil.which("chromium") and shutil.which("chromedriver"))

    def __init__(self, downloads):
        self.downloads = Path(downloads)
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        # No name resolves, so that neither the page nor Chromium itself can reach another host.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        for flag in ("--headless=new", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server", rules):
            options.add_argument(flag)
        options.add_argument("--remote-debugging-pipe")  # With a port, the driver too would look up "localhost".
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})

        self.driver = webdriver.Chrome(options, LoopbackService(shutil.which("chromedriver")))
        self.resize(1280, 900)

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def script(self, text, *arguments):
        return self.driver.execute_script(text, *arguments)

    def settle(self):
        wait_for(lambda: self.script("return document.querySelector('main').dataset.address === location.hash"))

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)
        self.settle()

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def control(self, text, within="body"):
        controls = self.script(
            "return [...document.querySelector(arguments[0]).querySelectorAll('a, button, summary')]"
            ".filter(each => each.textContent === arguments[1])",
            within,
            text,
        )
        return controls[0]

    def click(self, text, within="body"):
        self.control(text, within).click()
        self.settle()

    def text(self, selector="main"):
        return self.script("return document.querySelector(arguments[0]).innerText", selector)

    def figure(self, title):
        return self.text(f"section[aria-label='{title}'] .big")

    def rows(self, label):
        """The rows that are shown, each by the table's headings."""
        heads, *rows = self.script(
            "return [...document.querySelectorAll(arguments[0])].filter(row => !row.hidden)"
            ".map(row => [...row.cells].map(cell => cell.innerText))",
            f"[aria-label='{label}, table'] tr",
        )
        return [dict(zip(heads, row, strict=True)) for row in rows]

    def chart(self, card):
        """The data of each series."""
        return self.script(
            "const {datasets} = Chart.getChart(document.querySelector(arguments[0])).data;"
            "return Object.fromEntries(datasets.map(each => [each.label, each.data]))",
            f"section[aria-label^='{card}'] canvas",
        )

    def download(self, label, name):
        path = self.downloads / name
        path.unlink(missing_ok=True)
        self.click(label)
        wait_for(lambda: path.exists() and path.stat().st_size > 0)
        return path

    def console(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def hosts(self):
        """Those that pages have sent requests to since the last call."""
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        urls = [urlsplit(e["params"]["request"]["url"]) for e in events if e["method"] == "Network.requestWillBeSent"]
        return {url.netloc for url in urls if url.scheme in ("http", "https", "ws", "wss")}
