import shutil

import pytest
from playwright.sync_api import sync_playwright

from harn.core.errors import UsageError
from harn.views import report
from tests.story.scene import OUTPUT, PROMPT

HOSTILE = "\"'></title></code></pre></script><script>document.title='ran'</script><img src=x>{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "The report is tested in Chromium. Install it, for example with: apt install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def view(browser):
    """Opens a report. It must make no request but for itself, and log nothing, such as a CSP violation."""
    page, requests, logged = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: logged.append(message.text))
    page.on("pageerror", logged.append)
    opened = []

    def open_report(path):
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert (requests, logged) == (opened, [])


def rows(page):
    return page.locator(".row > summary code:visible").all_inner_texts()


def test_a_real_session(real, view, tmp_path):
    real.harn("report", "--output", path := tmp_path / "report.html")
    assert OUTPUT not in path.read_text()
    assert OUTPUT in real.harn("report", "--output", "-", "--outputs").stdout
    page = view(path)
    assert page.locator(".prompt").first.inner_text() == PROMPT
    assert page.locator("#cost").inner_text() == f"${real.rows('show')[0]['cost_usd']:.4f}"
    assert page.locator(".diff .add:visible").all_text_contents() == ["+ho\n", "+ho\n"]
    assert page.locator(".inner .turn code").inner_text() == "ls"
    assert page.locator(".context polyline").count() == 1
    assert "cost unknown" not in path.read_text()
    edges = [bar.bounding_box()["x"] for bar in page.locator(".row > summary rect").all()]
    assert edges == sorted(edges)
    assert edges[0] < edges[-1]

    everything = rows(page)
    page.get_by_role("searchbox").fill("PUSH git")
    assert (rows(page), page.locator("#found").inner_text()) == (["git push --force"], "1 match")
    page.get_by_role("searchbox").fill("")
    page.locator("label", has_text="Denied").click()
    assert rows(page)[:2] == ["git push --force", "db/1.sql"]
    assert "hello.txt" not in rows(page)
    page.locator("label", has_text="All").click()
    assert rows(page) == everything

    def paper():
        return page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")

    light = paper()
    page.emulate_media(color_scheme="dark")
    assert paper() != light
    page.get_by_role("button", name="Light / dark").click()
    assert paper() == light
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.locator("html").evaluate("html => html.scrollWidth") == 360


def test_recorded_text_stays_text(scribe, view, tmp_path):
    scribe.session(title=HOSTILE)
    scribe.turn(HOSTILE + "\u202e")
    scribe.ask("c", HOSTILE, tool=HOSTILE, rule=HOSTILE)
    facts = {"tool": HOSTILE, "outcome": "denied", "decided_by": "harn"}
    scribe.add(
        "tool.completed",
        call="c",
        facts=facts,
        output=HOSTILE,
        error=HOSTILE,
        diff=f"@@ -0,0 +1 @@\n+{HOSTILE}",
    )
    scribe.add("files.changed", call="c", paths=[HOSTILE])
    scribe.stop(answer=HOSTILE)
    scribe.harn("report", "--outputs", "--output", path := tmp_path / "report.html")
    page = view(path)
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    assert page.title() == f"{HOSTILE} · harn"
    assert page.locator(".prompt").inner_text() == HOSTILE + r"\u202e"
    assert page.locator("blockquote").inner_text() == page.locator("ul.files li").inner_text() == HOSTILE
    assert "default-src 'none'" in page.locator("meta[http-equiv]").get_attribute("content")
    assert "unsafe" not in path.read_text()


def test_which_sessions_are_covered(scribe, view, tmp_path, monkeypatch):
    def covered(*args):
        scribe.harn("report", "--output", path := tmp_path / "report.html", *args)
        page = view(path)
        return page.locator(".facts code").all_inner_texts(), page.locator("#cost").inner_text()

    scribe.session()
    scribe.turn("old")
    scribe.session("ses_kid", parent="ses_a")
    scribe.turn("help", "ses_kid")
    scribe.pay(5, "ses_kid")
    scribe.time += 10 * 86_400_000
    scribe.loop()
    assert covered() == covered("--since", "2027-01-07") == (["run_loop"], "$10.00")
    assert covered("--since", "2027-01-01") == (["ses_a", "run_loop"], "$15.00")
    assert covered("ses_a", "ses_k", "ses_a") == (["ses_a", "ses_kid"], "$5.00")

    with pytest.raises(UsageError, match="No session has been active since 2028"):
        covered("--since", "2028-01-01")
    with pytest.raises(UsageError, match="the ledger's own folder"):
        scribe.harn("report", "--output", scribe.project.ledger_path)
    monkeypatch.setattr(report, "MOST_CALLS", 3)
    with pytest.raises(UsageError, match="at most 3 calls"):
        covered()
