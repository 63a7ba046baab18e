"""The report as a reader uses it, in headless Chromium."""

import ast
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor
from report.planted import (
    PASSED,
    as_stills,
    film,
    left_undecided,
    refinement,
    switched_back,
    together,
    walk,
)

from poseprior.media import open_video
from poseprior.poses import Poses, Reason
from poseprior.report import frames_to_relabel, section, write_report
from poseprior.report.style import AFTER, BEFORE, MARKS, SIDE_COLOURS

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=15_000)

NAMES = walk(2).names
PAW, NOSE, TAIL = (NAMES.index(name) for name in ("front_left_paw", "nose", "tail_end"))
FAULTS = [
    (40, PAW, Reason.OUTLIER, (150, 0)),
    (80, NOSE, Reason.SWAP, (0, -50)),
    (slice(100, 105), TAIL, Reason.FILLED, 0),
]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def read(browser, tmp_path):
    """Open a report. The test fails if the page logs anything or asks for any other resource."""
    page = browser.new_page(viewport={"width": 1280, "height": 1000}, offline=True)
    page.set_default_timeout(30_000)
    target = tmp_path / "report.html"
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(refinements, **options):
        write_report(refinements, target, **options)
        assert target.stat().st_size < 10_000_000
        page.goto(target.as_uri())
        ready(page)
        return page

    yield open_report
    page.close()
    assert complaints == []
    assert {url.partition("#")[0] for url in requests if url[:5] != "data:"} == {target.as_uri()}


def pixels(page, canvas):
    return page.locator(canvas).evaluate("canvas => canvas.toDataURL()")


def ready(page):
    page.wait_for_selector("body[data-ready=true]")


def painted(page, canvas, colour):
    """(pixels, 2): the x and y of those that have exactly this colour."""
    found = page.locator(canvas).evaluate(
        """(canvas, colour) => {
          const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
          copy.drawImage(canvas, 0, 0);
          const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
          const has = (pixel) => colour.every((value, i) => data[4 * pixel + i] === value);
          const pixels = [...Array(data.length / 4).keys()].filter(has);
          return pixels.map((pixel) => [pixel % canvas.width, Math.floor(pixel / canvas.width)]);
        }""",
        [*ImageColor.getrgb(colour), 255],
    )
    return np.reshape(found, (-1, 2))


def window(page):
    """The first and last frame of the trace."""
    return tuple(map(int, re.findall(r"\d+", page.text_content("#trace-range"))))


def point_at(page, frame, chart="#traces", ends=None):
    """Move the mouse to a frame of a chart."""
    page.locator(chart).scroll_into_view_if_needed()
    box, (first, last) = page.locator(chart).bounding_box(), ends or window(page)
    share = (frame - first + 0.5) / (last - first + 1)
    page.mouse.move(box["x"] + 58 + share * (box["width"] - 70), box["y"] + 50)


def drag(page, start, end, *chart):
    point_at(page, start, *chart)
    page.mouse.down()
    point_at(page, end, *chart)
    page.mouse.up()


def hover(page, frame):
    """What the trace says of a frame."""
    point_at(page, frame)
    return page.inner_text("#traces .tip")


def traced(page, frame):
    """A frame's x and y before and after, as the trace gives them."""
    return [float(number) for number in re.findall(r"-?\d+\.\d", hover(page, frame))[-4:]]


def cells(page, table, name):
    return page.locator(f"{table} tr", has_text=name).first.locator("td").all_inner_texts()


def test_a_reader_scrubs_plays_turns_and_jumps_to_changes(read):
    refined = refinement(walk(), FAULTS, jitter=1)
    page = read({"dog.csv": refined})
    position = page.locator("#position")

    expect(position).to_have_text("frame 40")
    expect(page.locator("#keypoint")).to_have_value(str(PAW))
    for frame in (0, 40, 77, 119):
        expected = [*refined.original.xy[frame, PAW], *refined.xy[frame, PAW]]
        assert traced(page, frame) == pytest.approx(expected, abs=0.5)
    assert re.match(r"frame 40\s+outlier moved 1\d\d px", hover(page, 40))
    assert re.match(r"frame 42\s+not repaired", hover(page, 42))

    at_the_outlier = pixels(page, "#after")
    assert pixels(page, "#before") != at_the_outlier
    page.locator("#slider").fill("10")
    expect(position).to_have_text("frame 10")
    expect(page.locator("#repairs-here")).to_have_text("No point of this pose needed repair.")
    uncertain = pixels(page, "#after")
    assert uncertain != at_the_outlier
    page.uncheck("#show-uncertainty")
    assert pixels(page, "#after") != uncertain

    page.locator(".event", has_text="swap").click()
    expect(position).to_have_text("frame 80")
    expect(page.locator("#repairs-here")).to_contain_text("nose")
    expect(page.locator("#repairs-here")).to_contain_text("80% sure")
    assert re.match(r"frame 80\s+swap", hover(page, 80))

    page.get_by_title("tail_end filled in").click()
    expect(position).to_have_text("frame 100")
    missing = [frame for frame in range(98, 107) if "before: missing" in hover(page, frame)]
    assert missing == [100, 101, 102, 103, 104]
    assert len(painted(page, "#traces canvas", "#f3ecd9"))

    unturned = pixels(page, "#turntable")
    page.locator("#turntable").drag_to(page.locator("#after"))
    assert pixels(page, "#turntable") != unturned

    page.select_option("#speed", "60")
    page.click("#play")
    expect(position).to_have_text("frame 119")
    expect(page.locator("#play")).to_have_text("Play")

    [call] = ast.parse(page.text_content("#snippet")).body[1:]
    arguments = {word.arg: ast.literal_eval(word.value) for word in call.value.keywords}
    assert arguments["outlieralgorithm"] == "list"
    assert arguments["frames2use"] == sorted(frames_to_relabel(refined))
    with page.expect_download() as download:
        page.click("#download-relabel")
    assert json.loads(download.value.path().read_text()) == {"dog.csv": frames_to_relabel(refined)}


def test_the_trace_zooms_and_pans_in_step_with_the_player(read):
    page = read({"dog.csv": refinement(walk(1000), FAULTS, jitter=1)})
    position, whole = page.locator("#position"), pixels(page, "#traces canvas")
    assert window(page) == (0, 999)
    drag(page, 500, 599)
    assert window(page) == pytest.approx((500, 599), abs=2)
    expect(position).to_have_text(re.compile("frame 5[45]"))
    drag(page, 580, 520)
    assert window(page) == pytest.approx((560, 659), abs=3)

    point_at(page, 620)
    for _ in range(4):
        page.mouse.wheel(0, -300)
    page.wait_for_function(
        "() => { const [a, b] = document.querySelector('#trace-range').value.match(/\\d+/g);"
        "return b - a === 4; }"
    )
    assert window(page)[0] <= 620 <= window(page)[1]
    expect(page.locator("#traces .tip")).to_be_hidden()
    point_at(page, frame := window(page)[0] + 1)
    page.mouse.down()
    page.mouse.up()
    expect(position).to_have_text(f"frame {frame}")

    page.locator("#slider").fill("900")
    assert window(page) == (898, 902)
    needle, chart = (page.locator(part).bounding_box() for part in ("#traces .needle", "#traces"))
    assert needle["x"] == pytest.approx(chart["x"] + 58 + (chart["width"] - 70) / 2, abs=1)
    page.click("#zoom-out")
    assert window(page) == (893, 907)
    page.dblclick("#traces")
    assert window(page) == (0, 999)
    assert pixels(page, "#traces canvas") == whole
    drag(page, 200, 300, "#timeline", (0, 999))
    assert window(page) == pytest.approx((200, 300), abs=2)


def test_a_swap_shows_over_noise_and_the_filter_reaches_every_marker(read):
    noise = [(row, NOSE, Reason.NOISE, (0, -20)) for row in (*range(490, 500), *range(501, 510))]
    page = read({"dog.csv": refinement(walk(1000), [*noise, (500, NOSE, Reason.SWAP, (0, -21))])})
    swap, noise = (MARKS[reason].colour for reason in (Reason.SWAP, Reason.NOISE))
    assert len(painted(page, "#traces canvas", swap)) > 40
    assert re.match(r"frame 500\s+swap", hover(page, 502))
    pins = [page.locator(f"#pins [title^={word}]").first for word in ("swap", "noise")]
    upper, lower = (pin.bounding_box() for pin in pins)
    assert upper["y"] + upper["height"] <= lower["y"]

    for word, shown, hidden in [("swap", swap, noise), ("noise", noise, swap)]:
        page.locator("#event-reasons").get_by_text(word).click()
        for chart in ("#traces canvas", "#timeline canvas"):
            assert len(painted(page, chart, shown)) > 0 == len(painted(page, chart, hidden))
        assert [pin.is_visible() for pin in pins] == [word == "swap", word == "noise"]
        expect(page.locator("#events .event:visible .badge")).to_have_text([word])


def test_a_lone_swap_shows_among_thousands_of_noise_markers(read):
    faults = [(slice(None), NOSE, Reason.NOISE, (0, -20)), (1500, NOSE, Reason.SWAP, (0, -9))]
    page = read({"dog.csv": refinement(walk(3000), faults)})
    assert len(painted(page, "#traces canvas", MARKS[Reason.SWAP].colour)) > 40


def test_an_hour_stays_small_and_keeps_its_largest_change(read):
    minute = refinement(walk(1800), jitter=3)
    fault = refinement(walk(1800), [(1234, PAW, Reason.OUTLIER, (300, 0))], jitter=3)

    def hour():
        for number in range(60):
            piece, frames = fault if number == 47 else minute, 1800 * number + np.arange(1800)
            original, poses = (replace(p, frames=frames) for p in (piece.original, piece.poses))
            yield replace(piece, original=original, poses=poses)

    page = read({"hour.h5": hour})
    expect(page.locator("#summary")).to_contain_text("108,000 poses")
    expect(page.locator("#caveats")).to_contain_text("of the file's 108,000 frames")
    step = 47 * 1800 + 1234
    expect(page.locator("#position")).to_have_text(f"frame {step}")
    assert window(page) == (0, 107_999)
    page.locator("#events .event").first.click()
    page.click("#zoom-in")
    for near in (-30, 0, 30):
        expected = [*fault.original.xy[1234 + near, PAW], *fault.xy[1234 + near, PAW]]
        assert traced(page, step + near) == pytest.approx(expected, abs=0.5)
    page.click("#zoom-out", click_count=3)
    first, last = window(page)
    assert any("not in this page" in hover(page, frame) for frame in range(first, last, 100))
    for wanted in (0, 30_000, 107_999):
        page.locator("#slider").fill(str(wanted))
        assert abs(int(page.input_value("#slider")) - wanted) < 1800


def test_a_batch_of_several_animals_and_of_stills_over_images(read, tmp_path):
    pair = together({"Rex": walk(60), "Fido": walk(60, seed=1)})
    pair.xy[0:20:2] = np.nan
    names = [f"img{number}.png" for number in range(3)]
    for name in names:
        Image.new("RGB", (1280, 720), "lime").save(tmp_path / name)
    files = {
        "stills.json": refinement(as_stills(walk(3), names), [(1, *FAULTS[0][1:])]),
        "pair.h5": refinement(pair, [(61, *FAULTS[0][1:])], checks=(replace(PASSED, trust=0),)),
    }
    page = read(files, images=tmp_path)
    expect(page.locator("#player h2")).to_have_text("Before and after: pair.h5")
    expect(page.locator(".event")).to_contain_text("frame 30, Fido")
    page.select_option("#animal", label="Rex")
    assert traced(page, 30)[2:] == pytest.approx(pair.xy[60, PAW], abs=0.5)
    page.locator("#slider").fill("3")
    expect(page.locator("#repairs-here")).to_contain_text("no animal")

    page.get_by_role("button", name="stills.json").click()
    expect(page.locator("#position")).to_have_text("img1.png")
    expect(page.locator("#play")).to_be_hidden()
    page.get_by_role("button", name="An even sample").click()
    card = page.locator("#gallery .card").nth(2)
    red, green, *_ = card.locator("canvas").evaluate(
        "c => [...c.getContext('2d').getImageData(c.width / 2, c.height - 3, 1, 1).data]"
    )
    assert green > 200 > red
    card.click()
    expect(page.locator("#position")).to_have_text("img2.png")


def test_a_batch_says_which_file_each_part_is_about_and_starts_each_afresh(read):
    faults = [(row, row % 35, Reason.OUTLIER, (row, 0)) for row in range(40, 400, 20)]
    dog = refinement(walk(400), faults)
    renamed = replace(walk(400), names=("snout", *NAMES[1:]))
    cat = replace(refinement(renamed, faults[1:], species="cat"), notes=("Cats nap.",))
    page = read({"dog.csv": dog, "cat.csv": cat}, passed_over=["notes.txt: not poses"])
    expect(page.locator("#summary .note")).to_have_text("cat.csv: Cats nap.")
    page.get_by_text("Passed over 1 other file").click()
    expect(page.get_by_text("notes.txt: not poses")).to_be_visible()
    expect(page.locator(".variant[open] summary")).to_have_text(["For dog.csv"] * 2)

    page.check("#whole-scene")
    page.locator("#events .event").last.click()
    assert page.locator("#events").evaluate("list => list.scrollTop") > 0
    page.select_option("#file-name", label="cat.csv")
    expect(page.locator("#player h2")).to_contain_text("cat.csv")
    expect(page.locator("#whole-scene")).not_to_be_checked()
    assert page.locator("#events").evaluate("list => list.scrollTop") == 0
    expect(page.locator(".variant[open] summary")).to_have_text(["For cat.csv"] * 2)
    expect(page.locator("#names [open]")).to_contain_text("snout")
    expect(page.locator("#methods [open]")).to_contain_text("species cat")

    page.get_by_role("link", name="Relabelling").click()
    page.reload()
    ready(page)
    expect(page.locator("#relabel h2")).to_have_text("Worth relabelling: cat.csv")
    expect(page.locator("#relabel h2")).to_be_in_viewport()


def test_a_narrow_screen_keeps_the_picture_its_controls_and_the_names(read):
    name = "cohort_2/mouse_17_openfieldDLC_resnet50_shuffle1_200000.csv"
    refined = refinement(walk(), FAULTS)
    pair = refinement(together({"female": walk(9), "male": walk(9)}))
    page = read({name: refined, "other.csv": pair})
    page.set_viewport_size({"width": 390, "height": 700})
    page.locator(".event", has_text="swap").click()
    for part in ("#before", "#after", "#play", "#slider", "#position"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    assert page.get_by_role("button", name=name).bounding_box()["width"] > 130
    labels = page.locator("#keypoints button > :first-child")
    assert labels.evaluate_all("labels => labels.map(l => l.offsetHeight < 25)") == [True] * 35
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert re.match(r"frame 80\s+swap", hover(page, 80))
    page.select_option("#file-name", label="other.csv")
    expect(page.locator("#animal")).to_be_in_viewport(ratio=1)
    for part in ("#file-name", "#animal"):
        assert page.locator(part).bounding_box()["width"] > 80


def test_each_animal_is_drawn_whole_with_its_sides_and_has_its_own_counts(read):
    names = ("head", "tail", "wingL", "wingR")
    shape = np.array([[0.0, 0], [0, 60], [-40, 20], [40, 20]])
    flight = np.zeros((60, 1, 2))
    flight[30] = 100  # far ahead of where it is on average
    birds = {
        name: Poses(shape + flight + start, np.ones((60, 4)), names, np.arange(60))
        for name, start in {"Ann": 100, "Bob": 900}.items()
    }
    faults = [(slice(1, 12, 2), 1, Reason.OUTLIER, (30, 0)), (0, 0, Reason.SWAP, (9, 0))]
    refined = refinement(together(birds), faults)
    refined.depth[:] = np.nan
    page = read({"birds.h5": refined})
    expect(page.locator("#turntable")).to_be_hidden()
    expect(page.locator("#face-camera")).to_be_hidden()

    assert cells(page, "#animal-counts", "Ann")[1:3] == ["60", "0.4%"]
    assert cells(page, "#animal-counts", "Bob")[1:3] == ["60", "2.5%"]
    for name, worst in {"Bob": "tail10.0%", "Ann": "head1.7%"}.items():
        page.get_by_role("button", name=name, exact=True).click()
        expect(page.locator("#keypoints button").first).to_have_text(worst)
        expect(page.locator("#by-keypoint h2")).to_contain_text(name)
        pins = page.locator("#pins button:visible")
        expect(pins).to_have_count(page.locator(".event", has_text=name).count())

    page.locator("#slider").fill("30")
    middle, left, right = (painted(page, "#after", colour) for colour in SIDE_COLOURS)
    assert left[:, 0].mean() < middle[:, 0].mean() < right[:, 0].mean()
    drawn, box = np.concatenate([middle, left, right]), page.locator("#after").bounding_box()
    assert (drawn > 10).all()
    assert (drawn < (box["width"] - 10, box["height"] - 10)).all()
    assert np.ptp(drawn[:, 0]) / np.ptp(drawn[:, 1]) == pytest.approx(80 / 60, rel=0.1)


def test_a_switch_between_animals_shows_as_one(read):
    page = read({"pair.h5": switched_back(slots=True)})
    expect(page.locator(".reasons li").first).to_contain_text("0 points and 20 poses")
    assert cells(page, "#animal-counts", "Rex")[3] == "0 points, 10 poses"
    events = page.locator("#events .event")
    expect(events.first).to_contain_text("frame 20, Rexwas on the track of Fido for 10 frames")
    assert not re.search(r"\d{3}% of body size", page.inner_text("#events"))
    expect(page.locator("#repairs-here")).to_contain_text("was on the track of Fido")
    assert re.match(r"frame 22, Rex\s+identity was on the track of Fido", hover(page, 22))
    assert re.match(r"frame 25, Rex\s+outlier moved 1\d\d px", hover(page, 25))
    assert len(painted(page, "#timeline canvas", MARKS[Reason.IDENTITY].colour))
    # The input's line leaves for the other animal, far down the picture, and the output's stays.
    grey, blue = (painted(page, "#traces canvas", colour) for colour in (BEFORE, AFTER))
    lowest = blue[:, 1].max()
    assert ((grey[:, 1] > lowest + 40) & (grey[:, 1] < 250)).any()


def test_stills_show_rejected_points_and_fills_that_their_scores_disown(read):
    stills = refinement(as_stills(walk(3), list("abc")), [(1, TAIL, Reason.FILLED, 0)])
    stills.poses.scores[1, TAIL] = 0.1  # Its confidence is 0.8.
    left_undecided(stills, 1, NOSE, rejected=True)
    left_undecided(stills, 2, PAW)
    page = read({"stills.json": stills})
    expect(page.locator("#summary")).to_contain_text("For 1 repaired point, the new position is")
    chips = page.locator("#repairs-here button")
    expect(chips).to_contain_text(["tail_end10% sure", "nosenot moved, score lowered to 0.05"])
    page.locator("#gallery .card", has_text=NAMES[PAW]).click()
    expect(chips).to_contain_text(["doubted, but not moved"])
    page.get_by_role("button", name="An even sample").click()
    expect(page.locator("#gallery .card > span")).to_have_text(
        ["0 points repaired", "1 point repaired, 1 undecided", "0 points repaired, 1 undecided"]
    )


def test_the_checks_give_crossings_bones_speeds_and_doubts(read):
    refined = refinement(walk(), [*FAULTS, (slice(0, 70), PAW, Reason.OUTLIER, (0, 40))])
    refined.original.scores[:] = refined.poses.scores[:] = 1
    refined.original.scores[:70, PAW], refined.poses.scores[:70, PAW] = 0.7, 0.9
    refined.poses.scores[100:105, TAIL] = 0.65
    left_undecided(refined, slice(20, 29), NOSE, rejected=True)
    left_undecided(refined, slice(50, 52), TAIL)
    page = read({"dog.csv": refined})

    for cutoff, over, under in [(0.6, 5, 9), (0.8, 70, 9), (0.95, 0, 9), (0.05, 5, 0), (0.7, 0, 9)]:
        page.fill("#cutoff", str(cutoff))
        expected = [f"{over} points over", f"{under} points under"]
        expect(page.locator("#crossed b")).to_have_text(expected)

    def medians(table, name):
        return [float(number) for number in cells(page, table, name)[2].split("→")]

    both = [refined.original.xy, refined.xy]
    knee = NAMES.index("front_left_knee")
    lengths = [np.linalg.norm(xy[:, PAW] - xy[:, knee], axis=1) for xy in both]
    speeds = [np.linalg.norm(np.diff(xy[:, PAW], axis=0), axis=1) for xy in both]
    assert medians("#bone-rows", NAMES[PAW]) == pytest.approx(np.median(lengths, axis=1), abs=0.6)
    assert medians("#speed-rows", NAMES[PAW]) == pytest.approx(np.median(speeds, axis=1), abs=0.6)
    expect(page.locator("#bone-rows tr").first).to_contain_text(NAMES[PAW])
    page.fill("#cutoff", "0.8")
    assert medians("#bone-rows", NAMES[PAW])[0] == pytest.approx(
        np.median(lengths[0][70:]), abs=0.6
    )

    expect(page.locator("#undecided-count")).to_contain_text("9 got a low score, and 2 only a flag")
    places = page.locator("#undecided .event")
    expect(places).to_contain_text(["nose left undecided for 9 frames", "for 2 frames"])
    places.first.click()
    expect(page.locator("#position")).to_have_text("frame 20")
    assert re.match(r"frame 28\s+undecided", hover(page, 28))
    assert len(painted(page, "#traces canvas", AFTER))


def test_a_link_lands_copying_shows_and_badges_can_be_read(read):
    page = read({"dog.csv": refinement(walk(), FAULTS, plausibility=np.full(120, 0.65))})
    address = page.url
    page.goto("about:blank")
    page.goto(f"{address}#relabel")
    ready(page)
    assert 0 <= page.locator("#relabel").bounding_box()["y"] < 100
    expect(page.locator("#no-relabel")).to_be_visible()
    expect(page.locator("#relabel .card")).to_have_count(0)

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_text("Copy the text").click()
    expect(page.locator("#methods button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == page.text_content("#method-1")

    colours = page.locator("#summary .badge").evaluate_all(
        """badges => badges.map(badge => ["backgroundColor", "color"].map(part => {
          const pen = new OffscreenCanvas(1, 1).getContext("2d");
          pen.fillStyle = getComputedStyle(badge)[part];
          pen.fillRect(0, 0, 1, 1);
          return [...pen.getImageData(0, 0, 1, 1).data.slice(0, 3)];
        }))"""
    )
    light = ((np.array(colours) / 255 + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05
    assert len(light) == len(MARKS) + 1
    assert (light.max(axis=1) / light.min(axis=1) >= 4.5).all()  # WCAG's level AA


def test_the_page_says_where_its_photographs_stop(read, tmp_path):
    Image.new("RGB", (320, 180), "lime").save(tmp_path / "one.png")
    stills = as_stills(walk(170), ["one.png"] * 170)
    stills.xy[:] /= 4
    page = read({"stills.json": refinement(stills)}, images=tmp_path)
    expect(page.locator("#caveats")).to_contain_text("No picture is shown for 10 poses")
    expect(page.locator("#caveats")).to_contain_text("at most 160")


def shade(canvas):
    """The grey under the veil, near the canvas's top."""
    pixel = """canvas => {
      const copy = new OffscreenCanvas(1, 1).getContext("2d");
      copy.drawImage(canvas, -canvas.width >> 1, -14);
      return copy.getImageData(0, 0, 1, 1).data[0];
    }"""
    return (canvas.evaluate(pixel) - 0.35 * 255) / 0.65


@pytest.mark.parametrize("kind", ["video", "folder"])
def test_footage_lies_under_the_right_frames_and_supported_repairs_show(read, tmp_path, kind):
    truth = walk(30)
    truth.xy[:] /= 4
    truth = replace(truth, frames=truth.frames + 2)
    refined = refinement(truth, [(10, PAW, Reason.OUTLIER, (30, 0)), (20, NOSE, Reason.SWAP, 9)])
    supported = np.zeros_like(refined.repaired)
    supported[10] = True  # Only one point of this frame was repaired.
    footage = film(tmp_path / "dog.mp4", 31, (320, 180))
    if kind == "folder":
        for number, picture in enumerate(open_video(footage).frames()):
            Image.fromarray(picture).save(tmp_path / f"img{number}.png")
        footage = tmp_path
    files = {"dog.csv": replace(refined, supported=supported), "bare.csv": refined}
    page = read(files, footage={"dog.csv": footage})

    expect(page.locator("#supported")).to_contain_text("1 of 2 repairs in dog.csv are supported")
    assert [cells(page, "#files", name)[-1] for name in files] == ["1", ""]
    expect(page.locator("#position")).to_have_text("frame 12")
    expect(page.locator("#repairs-here")).to_contain_text("supported")
    expect(page.locator("#events .event", has_text="supported")).to_contain_text(["frame 12"])
    for frame in (12, 13, 27):
        page.locator("#slider").fill(str(frame))
        for canvas in ("#before", "#after"):
            assert shade(page.locator(canvas)) == pytest.approx(8 * frame, abs=3)
    card = page.locator("#gallery .card", has_text="swap")
    assert shade(card.locator("canvas")) == pytest.approx(8 * 22, abs=3)
    card.click()
    expect(page.locator("#position")).to_have_text("frame 22")
    expect(page.locator("#repairs-here")).not_to_contain_text("supported")
    expect(page.locator("#caveats")).to_contain_text("1 pose: the footage has no such frame")

    page.select_option("#file-name", label="bare.csv")
    expect(page.locator("#gallery")).to_be_hidden()
    expect(page.locator("#player .if-supported")).to_be_hidden()


def test_a_reader_goes_between_views_at_the_same_frame(read, monkeypatch):
    monkeypatch.setattr(section, "_MOST_POSES", 150)
    side = refinement(walk(2000), [(777, PAW, Reason.OUTLIER, (150, 0))])
    turned = replace(walk(2000), xy=walk(2000).xy[:, ::-1, ::-1], names=NAMES[::-1])
    files = {"side.csv": side, "top.csv": refinement(turned), "other.csv": refinement(walk())}
    page = read(files, views=[["side.csv", "top.csv"]])
    expect(page.locator(".recording b")).to_have_text("side.csv, top.csv")
    page.locator("#events .event").click()
    page.click("#next")
    zoomed = window(page)

    for name in ("top.csv", "side.csv"):
        page.locator("#cameras").get_by_role("button", name=name).click()
        expect(page.locator("#cameras [aria-pressed=true]")).to_have_text(name)
        expect(page.locator("#position")).to_have_text("frame 778")
        expect(page.locator("#keypoint :checked")).to_have_text(NAMES[PAW])
        assert window(page) == zoomed
        shown = files[name].poses
        expected = shown.xy[790, shown.names.index(NAMES[PAW])]
        assert traced(page, 790)[2:] == pytest.approx(expected, abs=0.5)
    page.select_option("#file-name", label="other.csv")
    expect(page.locator("#cameras")).to_be_hidden()


def test_names_stay_text(read):
    odd = '</script><a href="#x"><b>é鼻</b></a><img src=x> &lt; %{y} $1$'
    names = tuple(odd if name == "front_left_paw" else name for name in NAMES)
    pair = replace(together({odd: walk(30), "other": walk(30)}), names=names)
    refined = refinement(pair, FAULTS[:1], checks=(replace(PASSED, body=odd),), species=odd)
    files = {odd: replace(refined, notes=(odd,)), "other.csv": refined.take(slice(4))}
    page = read(files, views=[list(files)])
    page.locator("#files").get_by_role("button", name=odd).click()
    expect(page.locator("h2.file-name")).to_have_text(odd)
    for place in ("#summary", "#events", "#keypoint", "#animal", "#names", "#methods"):
        expect(page.locator(place)).to_contain_text(odd)
    for place in ("#file-name", "#animal-counts", "#keypoints", "#speed-rows", "#crossed"):
        expect(page.locator(place)).to_contain_text(odd)
    expect(page.locator("#cameras")).to_contain_text(odd)
    assert odd in page.get_attribute("#pins button", "title")
    assert odd in hover(page, 20)
    expect(page.locator('img, [href="#x"], svg a')).to_have_count(0)
