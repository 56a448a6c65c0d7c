"""Draws the images of the manual, with Chromium: python docs/make_images.py"""

import contextlib
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import radarshot as rs
from radarshot.cli import app
from radarshot.demo import run_demo
from radarshot.report.figure_output import save_figure
from radarshot.report.resonance import plot_resonances
from radarshot.report.semi_supervised import build_pool_section
from radarshot.web.server import PageServer

IMAGES = Path(__file__).with_name("images")
TARGETS, CLASS_SIZE = ("Truck", "Van", "Tractor", "Trailer"), 120


def draw_resonances() -> None:
    shapes = rs.simulate.shapes()
    figure = plot_resonances(shapes[np.isin(shapes.labels, ["cone-1", "rod-1", "sphere"])])
    save_figure(figure, IMAGES / "resonances.png", overwrite=True)


def draw_unlabeled(directory: Path) -> None:
    figure = build_pool_section(run_demo(directory / "demo").with_pool).figure
    save_figure(figure, IMAGES / "unlabelled.png", overwrite=True)


def draw_gestures(directory: Path) -> None:
    tutorial = (IMAGES.parent / "tutorials/gestures.md").read_text("utf-8")
    with contextlib.chdir(directory):
        exec(re.findall(r"```python\n(.*?)```", tutorial, re.DOTALL)[0], {})
        app(["inspect", "recordings", "--cut", "events", "--plot", "events.png"], standalone_mode=False)
    # At full size and color depth, the noise in the spectrograms takes 2 MB.
    image = Image.open(directory / "events.png").convert("RGB")
    image.thumbnail((1200, 1200))
    image.quantize(128, Image.Quantize.FASTOCTREE).save(IMAGES / "gestures.png", optimize=True)


def draw_page(directory: Path) -> None:
    echoes = rs.simulate.point_targets(len(TARGETS) + 1, CLASS_SIZE)
    rs.save(echoes[:-CLASS_SIZE].replace(labels=None), directory / "field-trial.h5")
    np.save(directory / "new.npy", np.roll(echoes.values[5::24], 5, axis=0))  # the unknown class first
    server = PageServer(str(directory / "field-trial.h5"), port=0, labels=directory / "labels")
    Thread(target=server.run, daemon=True).start()
    server.session.loader.wait()
    ids = server.session.get_dataset().ids
    server.session.set_labels({ids[row]: TARGETS[row // CLASS_SIZE] for row in range(12, len(ids), 24)})
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1360, "height": 800})
        page.goto(server.address)
        page.wait_for_selector("body[aria-busy=false]")
        page.set_input_files("#query-files input", directory / "new.npy")
        page.get_by_text("new.npy row 24").first.wait_for()
        page.keyboard.press("n")
        page.locator("#plots canvas").wait_for()
        page.screenshot(path=IMAGES / "page.png")
    server.stop()


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        draw_resonances()
        draw_gestures(Path(temporary_directory))
        draw_unlabeled(Path(temporary_directory))
        draw_page(Path(temporary_directory))
