"""The report's size and speed, for a short clip, an hour of video and a batch.

Opening, scrubbing and zooming are timed in headless Chromium, which must be on PATH.
"""

import shutil
import time
from pathlib import Path

from common import best_time, print_table
from playwright.sync_api import Browser, sync_playwright

import poseprior
from poseprior.poses import Refinement
from poseprior.report import write_report
from timing import scenes
from timing.scenes import HOUR

CLIP = 360

# Jumps all over the file, each drawn in full before the next; returns the mean milliseconds.
SCRUB = """async () => {
  const slider = document.getElementById("slider");
  const start = performance.now();
  for (let jump = 1; jump <= 40; jump++) {
    slider.value = Math.round(slider.max * ((jump * 0.618) % 1));
    slider.dispatchEvent(new Event("input"));
    await new Promise(requestAnimationFrame);
  }
  return (performance.now() - start) / 40;
}"""

# Zooms from the whole file to single frames, in the same way.
ZOOM = """async () => {
  const start = performance.now();
  for (let step = 0; step < 10; step++) {
    document.getElementById("zoom-in").click();
    await new Promise(requestAnimationFrame);
  }
  return (performance.now() - start) / 10;
}"""


def _row(browser: Browser, target: Path, title: str, files: dict[str, Refinement]) -> list[object]:
    writing = best_time(lambda: write_report(files, target), repeats=1, warm_up=False)
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(target.as_uri())
    page.wait_for_selector("body[data-ready=true]")
    opening = time.perf_counter() - start
    scrubbing, zooming = (round(page.evaluate(script)) for script in (SCRUB, ZOOM))
    page.close()
    return [title, target.stat().st_size / 1e6, writing, opening, scrubbing, zooming]


def pages(folder: Path) -> None:
    """Print a row for each page."""
    if not (program := shutil.which("chromium")):
        print("\nSkipped: no chromium on PATH\n")
        return
    hour = poseprior.refine(scenes.video(HOUR))
    clips = {f"{at}.csv": hour.take(slice(at, at + CLIP)) for at in range(0, HOUR, CLIP)}
    cases = {
        f"{CLIP} frames": {"clip.csv": clips["0.csv"]},
        f"An hour: {HOUR:,} frames": {"hour.csv": hour},
        f"{len(clips)} files of {CLIP} frames": clips,
    }
    with sync_playwright() as driver:
        chromium, target = driver.chromium.launch(executable_path=program), folder / "report.html"
        header = ["Report on", "MB", "s to write", "s to open", "ms a jump", "ms a zoom"]
        print_table(header, (_row(chromium, target, *case) for case in cases.items()))
