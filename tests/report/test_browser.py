"""The report and the viewer in a real Chromium, the one on PATH."""

import asyncio
import io
import re
import shutil
import subprocess
import sys
import threading
from dataclasses import replace

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import arena
from arena.report.analysis import Analysis, AnalysisPlan
from arena.report.document import write_report
from arena.report.page import page as html_page
from arena.storage.battles import load_evidence
from arena.storage.human_votes import load_human_votes
from tests.fakes import FakeJudge, write_outputs
from tests.report.arenas import (
    MARKUP,
    MODELS,
    ODD_MODEL,
    edit_arena,
    faulty_arena,
    judged,
    markup_arena,
    mesh_arena,
    text_arena,
    video_arena,
)

pytestmark = pytest.mark.real

PATIENCE_MS = 120_000
PAGES = (
    "", "categories", "battles", "battle?prompt=p1&a=good&b=poor", "prompts", "prompt?id=p1",
    "model?name=fair", "agreement", "method", "vote", "boards", "findings",
)  # fmt: skip


# Not for the whole session: Playwright keeps an event loop running in this thread.
@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=next(found, None), args=quiet)


@pytest.fixture
def tab(browser):
    """Opens pages. Script errors, alerts and anything that a policy blocks fail the test."""
    contexts, trouble = [], []

    def open_at(url, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda alert: (trouble.append(alert.message), alert.dismiss()))
        page.on(
            "console", lambda line: "Security Policy" in line.text and trouble.append(line.text)
        )
        page.goto(url)
        return page

    yield open_at
    for context in contexts:
        context.close()
    assert not trouble


def report_of(db, folder):
    write_report(str(db), out=[folder / "report.html"])
    return (folder / "report.html").as_uri()


def press(page, key):
    page.wait_for_function("() => !document.getAnimations().length")  # A ballot's first moment.
    with page.expect_event("load"):  # Leaving the zoom is a navigation too, but loads nothing.
        page.keyboard.press(key)


def sign_in(page, name):
    page.get_by_label("Your name").fill(name)
    press(page, "Enter")


def all_drawn(page, selector):
    """How many images there are, once every one has been decoded."""
    script = "all => Promise.all(all.map(image => image.decode())).then(done => done.length)"
    return page.locator(selector).evaluate_all(script)


def brightness(page):
    """Of the ballot's two pictures, as the browser draws them."""
    return page.locator(".ballot .pair img").evaluate_all(
        """all => all.map(image => {
            const pen = new OffscreenCanvas(32, 32).getContext("2d");
            pen.drawImage(image, 0, 0, 32, 32);
            return pen.getImageData(20, 20, 1, 1).data[0];
        })"""
    )


def boxes(page, selector):
    return [each.bounding_box() for each in page.locator(selector).all()]


def too_wide(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def background(page):
    return page.evaluate("getComputedStyle(document.body).backgroundColor")


def test_the_report_works_offline(tab, quirky_db, tmp_path):
    address = report_of(quirky_db, tmp_path)
    page = tab(address, offline=True, viewport={"width": 360, "height": 700})
    expect(page.locator("#ratings tbody th")).to_have_text(list(MODELS))
    assert all_drawn(page, "section img") == 18 and not too_wide(page)
    page.get_by_role("link", name="See the outputs").first.click()
    expect(page.locator(":target img").first).to_be_in_viewport()
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0
    light = background(page)
    page.get_by_label("Switch between light and dark").click()
    assert background(page) != light
    page.locator("section").get_by_role("button", name="good").first.click()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".zoom b")).to_have_text("fair")
    assert all_drawn(page, ".zoom img") == 1


def test_from_a_cell_to_a_verdict_to_a_zoomed_output(tab, serve, quirky_db):
    page = tab(serve(quirky_db).url)
    page.get_by_label("poor took").first.click()
    expect(page.locator("h1")).to_have_text("poor against good")
    expect(page.locator("article")).to_have_count(6)
    page.get_by_role("link", name="Upsets").click()
    expect(page.locator("article")).to_have_count(1)
    page = tab(page.url)  # The address alone brings the view back.
    page.get_by_role("link", name="scene 1").click()
    expect(page.locator(".verdict .words")).to_contain_text(["poor was on top", "good was on top"])
    page.get_by_role("link", name="All outputs for this prompt").click()
    page.get_by_role("button", name="poor").click()
    picture = page.locator(".zoom img")
    assert all_drawn(page, ".zoom img") == 1
    fitted = picture.bounding_box()["width"]
    picture.click()
    assert picture.bounding_box()["width"] > 2 * fitted
    page.keyboard.press("ArrowRight")
    expect(page.locator(".zoom b")).not_to_have_text("poor")
    assert picture.bounding_box()["width"] > 2 * fitted
    page.keyboard.press("Escape")
    expect(picture).to_be_hidden()
    press(page, "]")
    expect(page.locator("h1")).to_have_text("scene 2")


def test_the_zoom_is_on_white_and_back_closes_it(tab, serve, tmp_path):
    page = tab(serve(edit_arena(tmp_path)).url + "battles")
    page.locator("article a").click()
    address, picture = page.url, page.locator(".zoom img")
    source, output = (
        page.locator(f"{of} .frame").first.bounding_box() for of in (".inputs", ".pair")
    )
    assert source["y"] == output["y"] and source["width"] == pytest.approx(
        output["width"], rel=0.03
    )
    page.get_by_role("button", name="clear").click()
    assert all_drawn(page, ".zoom img") == 1
    assert Image.open(io.BytesIO(picture.screenshot())).getpixel((50, 50))[:3] == (255, 255, 255)
    page.go_back()
    expect(picture).to_be_hidden()
    assert page.url == address
    page.get_by_role("button", name="clear").click()
    page.get_by_role("button", name="Close").click()
    page.wait_for_function("() => !history.state")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Battles")


@pytest.mark.parametrize("sources", [1, 2, 3])
def test_an_edits_pictures_are_large_and_of_one_size_on_any_screen(tab, serve, tmp_path, sources):
    db = edit_arena(tmp_path, sources, "paint the wall " * 20 + "to the end")
    url = serve(db).url
    page = tab(url + "vote")
    sign_in(page, "Ada")
    for width, height in ((375, 553), (844, 390), (390, 844), (1280, 720)):
        page.set_viewport_size({"width": width, "height": height})
        frames, buttons = boxes(page, ".ballot .frame"), boxes(page, ".choices button")
        assert len(frames) == sources + 2 and not too_wide(page)
        assert min(min(box["width"], box["height"]) for box in frames) >= 100, (width, height)
        assert page.locator("h2").evaluate("text => text.scrollHeight <= text.clientHeight + 1")
        assert max(box["y"] + box["height"] for box in buttons) <= height
        if height > 700:  # On a smaller screen, the pictures scroll under the buttons.
            assert max(box["y"] + box["height"] for box in frames) <= buttons[0]["y"]
    for address in (url + "model?name=solid", report_of(db, tmp_path)):
        page.goto(address)
        page.locator("details").evaluate_all("all => all.forEach(box => (box.open = true))")
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            widths = [box["width"] for box in boxes(page, ":not(.finding) > .examples .frame")]
            assert len(widths) >= sources + 2 and not too_wide(page)
            assert min(widths) >= 150 and max(widths) - min(widths) < 2, (address, width)


def test_a_rater_on_a_phone_taps_twice_and_votes_once(tab, serve, tmp_path):
    folder, db = write_outputs(tmp_path / "set"), tmp_path / "arena.duckdb"
    plan = arena.study_plan(folder, db=db, matches=3, raters=1, overlap=1, checks=0)
    (link,) = plan.links.values()
    home = serve(db, token="sesame").url.partition("/?")[0]
    page = tab(home + link, viewport={"width": 390, "height": 844}, has_touch=True)
    with page.expect_event("load"):
        page.get_by_role("button", name="Tie").tap()
    # The clock is put back, so that a slow machine's second tap comes as soon as a finger's.
    page.evaluate(
        """document.querySelectorAll(".guarded").forEach(form => {
            form.style.animationName = "none"; form.offsetWidth; form.style.animationName = "";
            form.getAnimations()[0].pause();
        })"""
    )
    (box,) = boxes(page, "[value=tie]")
    page.touchscreen.tap(box["x"] + 9, box["y"] + 9)
    page.keyboard.press("t")
    page.evaluate("document.getAnimations().forEach(animation => animation.finish())")
    for done in (1, 2):
        expect(page.locator("#tally")).to_have_text(f"{done} of 3 done")
        press(page, "b")
    expect(page.locator("#code")).to_have_text(plan.completion_code)
    assert load_human_votes(db)["label"].tolist() == ["tie", "both_bad", "both_bad"]


def test_the_criteria_on_a_phone_keep_their_names_and_every_digit(tab, quirky_db, tmp_path):
    whole = load_evidence(quirky_db)
    names = ("prompt_following", "soundness", "aesthetics", "legible_text", "anatomy")
    parts = {name: replace(whole, settings={"fingerprint": name}) for name in names}
    analysis = Analysis(replace(whole, criteria=parts), AnalysisPlan(), None)
    (tmp_path / "page.html").write_text(html_page(analysis, "Criteria", 0), "utf-8")
    page = tab((tmp_path / "page.html").as_uri(), viewport={"width": 360, "height": 700})
    cells = page.locator(".criteria tbody tr > *")
    whole_and_in_view = """all => all.filter(cell => cell.scrollWidth <= cell.clientWidth
        && cell.getBoundingClientRect().right <= innerWidth).length"""
    assert cells.evaluate_all(whole_and_in_view) == 3 * 7


def test_a_narrow_or_printed_board_keeps_its_intervals_coverage_and_names(tab, serve, tmp_path):
    names = [f"a-long-name-of-a-model-checkpoint-step-0{n}000" for n in (1, 2, 4)]
    levels = {(n, name, ""): k + n % 3 / (k + 1) for n in range(8) for k, name in enumerate(names)}
    del levels[0, names[0], ""]
    db = text_arena(tmp_path, levels)
    for address, width, media in (
        (serve(db).url, 390, "screen"),
        (report_of(db, tmp_path), 718, "print"),
    ):
        page = tab(address, viewport={"width": width, "height": 800})
        page.emulate_media(media=media)
        rows = page.locator("#ratings tbody").inner_text()
        assert len(re.findall(r"\d+ to \d+", rows)) == 3 and "87%" in rows and not too_wide(page)
        labels = page.locator(".matrix th span")
        assert labels.all_inner_texts() == ["…04000", "…02000", "…01000"] * 2
        assert labels.evaluate_all("all => all.every(s => s.scrollWidth <= s.clientWidth)")


def test_a_ballot_that_cannot_be_shown_and_a_changed_token_say_what_to_do(tab, serve, tmp_path):
    folder = write_outputs(tmp_path / "set", prompts=2)
    db = judged(folder, FakeJudge())
    page = tab(serve(db, token="sesame").url)
    page.get_by_role("link", name="Vote").click()

    def after_a_change(route):
        for path in folder.rglob("*.png"):
            path.write_bytes(b"something else")
        route.continue_()

    page.route("**/ballot/**", after_a_change)
    sign_in(page, "Ada")
    expect(page.locator(".ballot [role=alert]")).to_contain_text(re.compile("has changed.*Reload"))
    expect(page.get_by_role("button", name="Tie")).to_be_disabled()
    page.goto(page.url.removesuffix("vote"))
    page.context.clear_cookies()
    expect(page.get_by_role("status")).to_have_text("Token needed")
    expect(page.locator(".trouble")).to_contain_text("Open the whole address")


def test_the_keyboard_alone_is_enough(tab, serve, quirky_db):
    page = tab(serve(quirky_db).url + "battles")
    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip to the content")).to_be_focused()
    page.keyboard.press("/")
    page.keyboard.type("scene 4")
    press(page, "Enter")
    expect(page.locator("article h2")).to_have_text(["scene 4"] * 3)
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.locator("article a:focus").count():
            break
    press(page, "Enter")
    expect(page.locator(".verdict")).to_have_count(2)
    page.goto(page.url.partition("battle")[0] + "prompt?id=p4")
    press(page, "]")
    expect(page.locator("h1")).to_have_text("scene 5")


def test_every_page_fits_a_dark_phone_and_asks_only_the_viewer(tab, serve, db, ratings_file):
    url = serve(db, against=[ratings_file]).url
    page = tab(url + "vote", viewport={"width": 360, "height": 700}, color_scheme="dark")
    sign_in(page, "Ada")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    for path in PAGES:
        assert page.goto(url + path).ok and not too_wide(page), path
    assert asked and all(each.startswith(url) for each in asked)
    dark = background(page)
    assert dark == "rgb(17, 18, 22)"
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    assert background(page) != dark


def test_markup_is_shown_and_never_runs(tab, serve, tmp_path):
    db = markup_arena(tmp_path)
    page = tab(serve(db).url)
    page.get_by_role("link", name=ODD_MODEL, exact=True).click()
    page.locator("section:not(.finding) article a").first.click()
    expect(page.locator(".verdict .words")).to_have_text([MARKUP] * 2)
    page.goto(report_of(db, tmp_path))
    expect(page.locator(".prompt-text").first).to_have_text(f"{MARKUP} 0")


def test_videos_play_beside_their_source_image(tab, serve, tmp_path):
    def plays(count):
        outside_findings = "section:not(.finding)"
        expect(page.locator(f"{outside_findings} video")).to_have_count(count)
        assert all_drawn(page, f"{outside_findings} .inputs img") == 1
        page.locator("[data-play]:visible:not(.finding *)").evaluate(
            "button => button.dataset.play || button.click()"  # A ballot plays by itself.
        )
        for video in page.locator(f"{outside_findings} video").all():
            expect(video).to_have_js_property("videoWidth", 64)
            expect(video).not_to_have_js_property("currentTime", 0)

    db = video_arena(tmp_path)
    url = serve(db).url
    page = tab(url + "prompt?id=p0")
    plays(3)  # One of them is a GIF.
    times = page.evaluate(
        """async () => {
            const clips = [...document.querySelectorAll("video")];
            const shortest = clips.reduce((x, y) => (x.duration < y.duration ? x : y));
            await new Promise(done => shortest.addEventListener("seeking", done));
            return clips.map(clip => clip.currentTime);
        }"""
    )
    assert max(times) < 0.3  # The short clip has started again only with the long ones.
    page.get_by_role("button", name="Pause all").click()
    page.wait_for_function("() => [...document.querySelectorAll('video')].every(v => v.paused)")
    page.goto(url + "vote")
    sign_in(page, "Ada")
    plays(2)
    page.locator("video").first.click()
    expect(page.locator("video").first).not_to_be_focused()  # Or it would take the keys.
    press(page, "ArrowLeft")
    expect(page.locator("#tally")).to_have_text("1 vote")
    page.goto(report_of(db, tmp_path))
    plays(3)


def test_a_disagreement_with_the_mesh_has_its_overlay(tab, serve, tmp_path):
    page = tab(serve(mesh_arena(tmp_path)).url + "agreement")
    page.locator("section", has_text="Against mesh:anatomy").get_by_role("link").click()
    expect(page.locator("article .won")).to_have_count(2)
    expect(page.locator("article dt:text('mesh:anatomy') + dd b")).to_have_text(
        [re.compile("^sound")] * 2
    )
    page.wait_for_load_state()
    press(page, "m")
    page.locator("article a").first.click()
    expect(page.get_by_role("link", name="Hide mesh overlay")).to_be_visible()
    assert all_drawn(page, ".pair img[src$='/overlay']") == 2


def test_voting_by_key_with_undo(tab, serve, db):
    page = tab(serve(db, token="sesame").url)
    assert "token" not in page.url
    page.get_by_role("link", name="Vote").click()
    sign_in(page, "Ada")
    assert not any(model in page.content() for model in MODELS)
    shown = brightness(page)
    for key in ("t", "b"):
        press(page, key)
    assert load_human_votes(db)["label"].tolist() == ["tie", "both_bad"]
    for _ in range(2):
        press(page, "u")
    assert brightness(page) == shown and load_human_votes(db).empty


def test_no_key_votes_while_zoomed_held_down_or_before_the_pictures(tab, serve, db):
    page = tab(serve(db).url + "vote")
    sign_in(page, "Ada")
    page.get_by_role("button", name="Left", exact=True).click()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".zoom b")).to_have_text("Right")
    page.keyboard.press("Escape")
    with page.expect_event("load"):
        page.locator("[value=tie]").hover()  # This waits until the buttons take a vote.
        page.keyboard.down("t")
    page.locator("[value=tie]").hover()
    page.keyboard.down("t")
    page.keyboard.up("t")
    held = []
    page.route("**/ballot/**", lambda route: held.append(route))
    page.reload(wait_until="domcontentloaded")
    page.locator("[value=tie]").hover()
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".ballot [role=alert]")).to_contain_text("still loading")
    page.unroute_all()
    page.reload()
    press(page, "b")
    assert load_human_votes(db)["label"].tolist() == ["tie", "both_bad"]


def test_voting_needs_no_script(tab, serve, db):
    page = tab(serve(db).url + "vote", java_script_enabled=False)
    sign_in(page, "Ada")
    page.get_by_role("button", name="Both bad").click()
    expect(page.locator("#tally")).to_have_text("1 vote")


class Paced(FakeJudge):
    """Slow until it is told to hurry, so that the run lasts as long as the test needs it."""

    concurrency = 1

    def __init__(self):
        super().__init__()
        self.hurry = threading.Event()

    async def compare(self, prompt, first, second):
        if not self.hurry.is_set():
            await asyncio.sleep(0.5)
        return await super().compare(prompt, first, second)


def test_watching_and_voting_while_another_process_runs(tab, tmp_path):
    folder, db = write_outputs(tmp_path / "set", prompts=300, text=True), tmp_path / "arena.duckdb"
    judge, boards = Paced(), []
    run = threading.Thread(
        target=lambda: boards.append(arena.run(folder, judge=judge, db=db, schedule="round-robin"))
    )
    run.start()
    while not db.exists() and run.is_alive():
        run.join(0.05)
    command = [sys.executable, "-m", "arena", "view", db, "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as view:
        try:
            url = view.stdout.readline().strip()
            watcher = tab(url)
            expect(watcher.get_by_role("status")).to_have_text("Run in progress")
            count = watcher.locator("dt:text-is('Battles') + dd")
            expect(count).not_to_have_text(count.inner_text())
            voter = tab(url + "vote")
            sign_in(voter, "Ada")
            for number in range(1, 6):
                while not voter.locator(".ballot").count():
                    voter.get_by_role("link", name="Look again").click()
                    voter.wait_for_load_state()
                press(voter, "ArrowLeft")
                expect(voter.locator("#tally")).to_contain_text(f"{number} vote")
            voter.goto(url + "battles")
            assert run.is_alive()
            judge.hurry.set()
            expect(count).to_have_text("900")
            expect(watcher.get_by_role("status", include_hidden=True)).to_have_text("")
            expect(voter.get_by_role("link", name="Show new results")).to_be_visible()
        finally:
            judge.hurry.set()
            run.join()
            view.terminate()
        assert "Traceback" not in view.communicate()[1] and view.returncode == 130
    expect(watcher.get_by_role("status")).to_have_text("Viewer stopped")
    assert (boards[0].battles, boards[0].calls, len(load_human_votes(db))) == (900, 1800, 5)


def test_a_click_leads_from_a_finding_to_its_pictures_and_to_an_earlier_edition(
    tab, serve, tmp_path
):
    db = faulty_arena(tmp_path)
    page = tab(serve(db).url, viewport={"width": 390, "height": 800})
    page.get_by_role("listitem").filter(has_text="step-100 are blank").get_by_role("link").click()
    expect(page.get_by_role("heading", name="step-100")).to_be_visible()
    assert all_drawn(page, ".finding img") == 2 and not too_wide(page)
    page.get_by_role("link", name="Leaderboard").click()
    arena.run(board="team", drop=["nightly"], judge=FakeJudge(), db=db)
    expect(page.locator(".edition")).to_contain_text("edition 2")
    expect(page.locator("#ratings")).not_to_contain_text("nightly")
    page.locator(".edition").click()
    page.get_by_role("link", name="Edition 1").click()
    expect(page.locator("#ratings")).to_contain_text("nightly")
    assert not too_wide(page)
