import re
import subprocess

from playwright.sync_api import expect

from tests.support.daemons import COMMAND


def test_reading_a_few_articles_changes_the_ad(open_page):
    command = [*COMMAND, "demo", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            line = next(line for line in demo.stdout if line.startswith("News site"))
            page = open_page(line.split()[-1])
            expect(page.get_by_label("Advertisement")).to_contain_text("Subscribe")
            for title in ("A late goal", "The coach", "A late goal"):
                page.get_by_role("link", name=re.compile(title)).click()
            expect(page.get_by_label("Advertisement")).to_contain_text("boots")
        finally:
            demo.terminate()
