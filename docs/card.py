"""Takes the README's picture of a card from the demo. Run as `python -m docs.card`, after `make test`."""

from pathlib import Path

from playwright.sync_api import sync_playwright

from sandbox import demo, tools

PICTURE = Path(__file__).with_suffix(".png")


def main() -> None:
    with demo.running() as addresses, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tools.find("chromium"))
        page = browser.new_page(viewport={"width": 960, "height": 1400}, device_scale_factor=2)
        page.goto(addresses.page)
        page.get_by_role("link", name="team-vision").click()
        page.locator(".message", has_text="Scale caption-demo").screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
