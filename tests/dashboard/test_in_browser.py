import signal

import pytest
from playwright.sync_api import expect

from runwatch.dashboard.address import href
from tests.support.browser import HOSTILE, now, part, visit
from tests.support.events import POLICY, action, agent, connection, event
from tests.support.processes import eventually

SHORT_HOSTILE = "<a href=x>go</a><i>"
FOREIGN = ".stApp :is(img, script), .rw a:not([href^='/']), .rw a[href^='//']"
# Headless Chromium has no desktop and no loudspeaker, so these record what would reach them.
RECORD_ALARMS = """
window.shown = [];
window.beeps = 0;
window.Notification = class {
  static permission = "default";
  static requestPermission() { this.permission = "granted"; }
  constructor(title, { body }) { shown.push(`${title}: ${body}`); }
};
OscillatorNode.prototype.start = OscillatorNode.prototype.stop = () => { beeps += 0.5; };
"""


@pytest.fixture
def opened(serve, page, tmp_path):
    (tmp_path / "runwatch.toml").write_text(POLICY)

    def start(*flags):
        server = serve(*flags)
        page.goto(server.link)
        expect(part(page, "banner")).not_to_be_empty()
        page.evaluate("window.sameDocument = true")
        return server

    return start


def test_a_breach_sent_to_kafka_appears_with_no_reload_and_no_flicker(opened, page, cluster):
    topic = cluster.new_topic(2)
    server = opened(*cluster.flags(), "--topic", topic)
    expect(part(page, "banner")).to_contain_text("NO DATA")
    expect(part(page, "welcome")).to_contain_text(f"curl {server.url}/api/v1/events")

    cluster.send(topic, now(agent(), action(), connection(host="git.example.org", bytes_out=900)))
    expect(part(page, "banner")).to_contain_text("ALL CLEAR")
    page.wait_for_selector("[data-figure=egress] .bars .point")
    page.evaluate("window.chart = document.querySelector('[data-figure=egress] .main-svg')")

    cluster.send(topic, now(connection(host="paste.example", bytes_out=48_211)), partition=1)
    expect(part(page, "banner")).to_contain_text(
        "agent s-1 reached paste.example outside the allowlist"
    )
    expect(part(page, "alerts")).to_contain_text("boundary-breach")
    expect(part(page, "destinations").locator("tr.critical")).to_contain_text("48 kB")
    expect(page.locator("[data-figure=egress] .bars .point")).to_have_count(2)
    assert page.title() == "CRITICAL · runwatch"
    assert page.evaluate("window.sameDocument && window.chart.isConnected")
    main = "document.querySelector('[data-testid=stMain]')"
    assert page.evaluate(f"{main}.scrollHeight <= {main}.clientHeight")


def test_hostile_text_stays_text_and_the_page_calls_nobody_else(opened, page):
    requested, complaints = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
    server = opened()
    who = {"run": f"cyber-{HOSTILE}", "agent": HOSTILE, "sensor": HOSTILE}
    server.post(
        *now(
            event("run", run=who["run"], state="start", task=HOSTILE, model=HOSTILE),
            action(tool=HOSTILE, input=HOSTILE, output=HOSTILE, **who),
            action(tool=SHORT_HOSTILE, **who),
            event("finding", title=HOSTILE, detail=HOSTILE, **who),
            connection(host=SHORT_HOSTILE + ".x", bytes_out=9, **who),
            connection(host=HOSTILE, path=HOSTILE, method=HOSTILE, bytes_out=9, **who),
            event(HOSTILE),
        )
    )
    [(alert,)] = server.rows("SELECT max(id) FROM alerts WHERE severity = 'critical'")
    server.request(
        "POST", f"/api/v1/alerts/{alert}/ack", json={"by": SHORT_HOSTILE, "note": HOSTILE}
    )
    expect(part(page, "alerts")).to_contain_text(SHORT_HOSTILE)
    expect(part(page, "alerts")).to_contain_text("yielding rejects")
    expect(part(page, "destinations")).to_contain_text(HOSTILE)
    expect(part(page, "actions-legend")).to_contain_text(SHORT_HOSTILE)
    page.locator("[data-figure=actions] .bars .point").first.hover(force=True)
    expect(page.locator("[data-figure=actions] .hoverlayer")).to_contain_text(SHORT_HOSTILE)
    page.get_by_role("combobox").click()
    page.get_by_role("option", name="cyber-").click()
    page.wait_for_url("**run=cyber-**")
    assert page.locator(FOREIGN).count() == 0

    body = part(page, "page")
    page.locator(f'tr[data-alert="{alert}"] td').last.click()
    expect(body).to_contain_text(f"acknowledged by {SHORT_HOSTILE} · {HOSTILE}")
    decided = {"decision": "stop", "run": who["run"], "agent": HOSTILE, "reason": HOSTILE}
    assert server.request("POST", "/api/v1/decisions", json={**decided, "by": SHORT_HOSTILE}).ok
    written = {"by": SHORT_HOSTILE, "notes": HOSTILE}
    assert server.request("POST", "/api/v1/handovers", json=written).ok
    for address, text in (
        (href("agent", run=who["run"], agent=HOSTILE), f"agent {HOSTILE}"),
        (href("runs"), "1 agent"),
        (href("runs", run=who["run"]), f"Runs / {who['run']}"),
        (href("destination", destination=SHORT_HOSTILE + ".x"), SHORT_HOSTILE + ".x"),
        (href("explore", q="<script>", **{HOSTILE: HOSTILE}), "newest first"),
        (href("sql", sql='SELECT input AS "<img src=x>" FROM actions'), HOSTILE),
        (href("alerts", alert=HOSTILE, tz=HOSTILE), "There is no alert"),
        (href("handover", handover=1), f"by {SHORT_HOSTILE}"),
    ):
        visit(page, address)
        expect(body).to_contain_text(text)
        assert page.locator(FOREIGN).count() == 0
    expect(page.frame_locator("iframe").locator("body")).to_contain_text(HOSTILE)
    assert page.frames[1].evaluate("window.owned") is None
    assert page.evaluate("window.owned") is None
    assert [
        url for url in requested if not url.removeprefix("blob:").startswith(server.url + "/")
    ] == []
    assert complaints == []


def offers_run(page, run):
    page.get_by_role("button", name="Open", exact=True).click()
    found = page.get_by_role("option", name=run).count()
    page.keyboard.press("Escape")
    return found


@pytest.mark.long
def test_the_view_is_in_the_url_and_a_pause_does_not_hide_an_alarm(opened, page):
    page.add_init_script(RECORD_ALARMS)
    server = opened()
    expect(part(page, "banner")).to_contain_text("Nobody is notified: notify.urls is not set")
    server.post(
        *now(
            connection(host="one.example", run="open-1"),
            connection(host="two.example", run="open-2"),
        )
    )
    expect(part(page, "destinations")).to_contain_text("two.example")
    page.get_by_role("combobox").click()
    page.get_by_role("option", name="open-1").click()
    # Streamlit can lose a click that lands while it is redrawing the controls.
    expect(part(page, "destinations")).not_to_contain_text("two.example")
    page.get_by_text("8h", exact=True).click()
    expect(part(page, "tiles")).to_contain_text("in 8h")
    page.goto(page.url)
    expect(part(page, "tiles")).to_contain_text("in 8h")
    expect(part(page, "destinations")).to_contain_text("one.example")
    expect(part(page, "destinations")).not_to_contain_text("two.example")

    page.get_by_role("button", name="Turn on sound").click()
    expect(page.get_by_role("button", name="Turn on sound")).to_be_hidden()
    assert page.evaluate("[beeps, shown]") == [1, []]
    page.get_by_text("Pause", exact=True).click()
    page.wait_for_selector(".rw.paused")
    frozen = part(page, "clock").inner_text()
    alarm = event("finding", run="open-1", title="escaped", severity="critical")
    server.post(*now(connection(host="three.example", run="open-1"), alarm))
    expect(part(page, "banner")).to_contain_text("escaped")
    assert part(page, "clock").inner_text() == frozen
    [beeps, [shown]] = page.evaluate("[beeps, shown]")
    assert beeps == 2 and shown.startswith("CRITICAL · runwatch: ") and "escaped" in shown
    # A new run makes Streamlit run the whole page again, which must not end the pause.
    server.post(*now(connection(host="four.example", run="open-3")))
    eventually(lambda: offers_run(page, "open-3"))
    expect(part(page, "destinations")).to_contain_text("one.example")
    assert "three.example" not in part(page, "destinations").inner_text()
    page.get_by_text("Pause", exact=True).click()
    expect(part(page, "destinations")).to_contain_text("three.example")

    page.get_by_text("Time range", exact=True).click()
    page.get_by_label("Time zone").fill("Asia/Tokyo")
    page.get_by_role("button", name="Use this zone").click()
    expect(part(page, "clock")).to_contain_text("Asia/Tokyo")
    page.get_by_text("Time range", exact=True).click()
    page.get_by_label("To", exact=True).fill("2020-01-01T09:00")
    page.get_by_role("button", name="Show this range").click()
    expect(part(page, "problems")).to_contain_text("to 2020-01-01 09:00:00 Asia/Tokyo")
    expect(part(page, "destinations")).not_to_contain_text("one.example")
    expect(part(page, "banner")).to_contain_text("escaped")
    page.go_back()
    expect(part(page, "destinations")).to_contain_text("one.example")
    page.get_by_role("link", name="Explore").click()
    expect(part(page, "page")).to_contain_text("times in Asia/Tokyo")
    assert page.evaluate("shown") == [shown]


@pytest.mark.long
def test_the_tab_follows_the_theme_and_goes_stale_while_the_server_is_down(opened, page, serve):
    server, stale, tile = opened(), page.locator(".rw-stale"), page.locator(".rw-tile").first
    expect(tile).to_have_css("background-color", "rgb(24, 30, 38)")
    page.get_by_test_id("stMainMenu").click()
    page.get_by_test_id("stMainMenuPopover").get_by_text("Light").last.click()
    expect(tile).to_have_css("background-color", "rgb(255, 255, 255)")

    server.process.send_signal(signal.SIGSTOP)  # the socket stays open, as when a network drops
    expect(stale).to_contain_text("STALE")
    server.process.send_signal(signal.SIGCONT)
    expect(stale).to_have_count(0)
    server.kill()
    expect(stale).to_be_visible()
    assert page.title().startswith("STALE")
    serve(port=server.port).post(*now(connection(host="after.example")))
    expect(part(page, "destinations")).to_contain_text("after.example", timeout=90_000)
    expect(stale).to_have_count(0)
