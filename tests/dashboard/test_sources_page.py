import time

from playwright.sync_api import expect

from tests.support.browser import HOSTILE, now, part
from tests.support.events import POLICY, action, agent, event
from tests.support.logs import hubble


def test_it_accounts_for_every_record_and_says_what_is_unseen(serve, page, tmp_path):
    (tmp_path / "runwatch.toml").write_text(POLICY)
    server, foreign = serve(), []
    page.on("request", lambda r: r.url.startswith((server.url, "blob:")) or foreign.append(r.url))
    page.goto(server.link)
    page.get_by_role("link", name="Sources").click()
    expect(part(page, "rejects")).to_contain_text("No record has been rejected")
    assert page.url == f"{server.url}/sources"

    flows = [hubble(), hubble(reply=True), hubble(src="192.168.0.9", dest="10.0.0.1")]
    for flow in flows:
        flow["flow"]["time"] = time.time()
    lost = event("gap", sensor=HOSTILE, lost=12, unit=HOSTILE, cause=HOSTILE)
    server.post(*now(agent(), action(run=HOSTILE), lost), *flows, HOSTILE.encode())

    expect(part(page, "sources").locator("tbody tr").first).to_contain_text("hubble, native")
    counts = part(page, "sources").locator("tbody .rw-number")
    expect(counts).to_have_text(["5", "0", "1", "1", "1"])
    expect(part(page, "sources")).to_contain_text("1 × a reply")
    expect(part(page, "coverage")).to_contain_text(
        "50% of network events (1 of 2) are unattributed"
    )
    watched, unwatched = (
        part(page, "coverage").locator("tbody tr", has_text=name) for name in ("cyber-07", "![a]")
    )
    expect(watched).to_contain_text("No sensor counts bytes sent")
    expect(watched).not_to_contain_text("boundary-breach")
    expect(unwatched).to_contain_text("Cannot fire: after-end, beacon, cross-sandbox")
    expect(part(page, "sensors")).to_contain_text("hubble by http")
    expect(part(page, "gaps")).to_contain_text(HOSTILE)
    expect(part(page, "rejects")).to_contain_text(HOSTILE)
    expect(part(page, "banner")).to_contain_text("CRITICAL")
    assert page.locator(".rw :is(img, a:not([href^='/alerts']), script)").count() == 0
    assert (foreign, page.evaluate("window.owned")) == ([], None)
