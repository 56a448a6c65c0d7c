"""The page's flows in Chromium."""

import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import onnxruntime
import pytest
from playwright.sync_api import expect, sync_playwright

import radarshot as rs

TIMEOUT_MILLISECONDS = 60_000
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")
expect.set_options(timeout=TIMEOUT_MILLISECONDS)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """Opens a server's page, which must raise no error and request nothing from another address."""
    page, violations = browser.new_page(viewport={"width": 1280, "height": 760}), []
    page.set_default_timeout(TIMEOUT_MILLISECONDS)
    page.on("pageerror", lambda error: violations.append(error))

    def load_page(client):
        address = client.server.address
        page.on("request", lambda one: one.url.startswith((address, "blob:")) or violations.append(one.url))
        page.goto(address)
        return wait_until_idle(page)

    yield load_page
    page.close()
    assert not violations


def wait_until_idle(page):
    page.wait_for_selector("body[aria-busy=false]", state="attached")
    return page


def download_file(page, name):
    page.get_by_role("button", name="Download").click()
    with page.expect_download() as download:
        page.get_by_role("button", name=re.compile(f"^{name}")).click()
    download.value.save_as(download.value.suggested_filename)
    return download.value.suggested_filename


def drop_paths(page, *paths):
    """Drop as from a file manager: the browser itself creates the event, with its files and directories."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(Path(path).resolve()) for path in paths], "dragOperationsMask": 1}
    for event in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event, "x": 300, "y": 300, "data": data})


def select_left_fraction(page, fraction):
    """Draw a lasso around the left `fraction` of the map."""
    box = page.locator("#map").bounding_box()
    left, top, right, bottom = (
        box["x"] + 2,
        box["y"] + 2,
        box["x"] + fraction * box["width"],
        box["y"] + box["height"],
    )
    page.mouse.move(left, top)
    page.mouse.down()
    for corner in ((right, top), (right, bottom), (left, bottom)):
        page.mouse.move(*corner)
    page.mouse.up()


def test_unlabeled_directory_to_recognizer_by_keyboard(serve, open_page, echoes):
    Path("trial").mkdir()
    for row, values in enumerate(echoes.values):
        np.save(f"trial/echo_{row:03}", values)
    contents = {path: path.read_bytes() for path in Path("trial").iterdir()}
    page = open_page(serve("trial", model=None))
    expect(page.locator("#label-count")).to_have_text("0 of 60 labeled")
    for count in range(1, 10):
        previous_name = page.inner_text("#echo-name")
        page.keyboard.press("n")
        expect(page.locator("#echo-name")).not_to_have_text(previous_name)
        page.keyboard.press("l")
        page.keyboard.type(echoes.labels[int(re.search(r"\d+", page.inner_text("#echo-name"))[0])] + "\n")
        expect(page.locator("#label-count")).to_have_text(f"{count} of 60 labeled")
        wait_until_idle(page)
    page.reload()
    expect(page.locator("#targets li")).to_have_count(3)
    expect(page.locator("#accuracy")).to_contain_text("%")

    command = [
        sys.executable,
        "-m",
        "radarshot",
        "identify",
        download_file(page, "Recognizer"),
        "trial",
        "--csv",
    ]
    answers = list(csv.DictReader(subprocess.check_output(command, text=True).splitlines()))
    rows = list(csv.DictReader(Path(download_file(page, "Labels")).read_text("utf-8-sig").splitlines()))
    assert [row["label"] or row["guess"] for row in rows] == [answer["label"] for answer in answers]
    assert np.mean([answer["nearest"] for answer in answers] == echoes.labels) > 0.8
    assert {path: path.read_bytes() for path in Path("trial").iterdir()} == contents


def test_lasso_selection_is_labeled_renamed_removed_and_restored(serve, open_page, echoes):
    np.save("data", echoes.values)
    client, markup = serve("data.npy"), "<img src=x onerror=fail()>"
    page = open_page(client)
    select_left_fraction(page, 0.5)
    page.keyboard.type("van\n")
    expect(page.locator("#targets bdi")).to_have_text("van")
    is_left = np.array(client.get("map")["x"]) < 0.5
    assert 0 < is_left.sum() < len(is_left)
    assert [label == "van" for label in client.get_labels()] == is_left.tolist()

    page.get_by_label("Rename van").click()
    page.keyboard.type(markup + "\n")
    expect(page.locator("#targets bdi")).to_have_text(markup)
    assert not page.locator("main img").count()
    page.get_by_label(f"Remove {markup}").click()
    expect(page.locator("#targets li")).to_have_count(0)
    for name in (markup, "van"):
        page.keyboard.press("Control+z")
        expect(page.locator("#targets bdi")).to_have_text(name)


def test_held_undo_key_acts_once_and_accept_gives_each_echo_its_own_prediction(serve, open_page, echoes):
    np.save("data", echoes.values)
    client = serve("data.npy")
    for first_row in (0, 20, 40):
        client.set_labels(range(first_row, first_row + 20, 3), echoes.labels[first_row])
    client.set_labels([1], echoes.labels[20])  # This label contradicts the prediction, and must stay.
    labels, page = client.get_labels(), open_page(client)
    for _ in range(6):
        page.keyboard.down("u")
    page.keyboard.up("u")
    wait_until_idle(page)
    assert client.get_labels() == [labels[0], None, *labels[2:]]
    page.get_by_role("button", name="Redo").click()
    wait_until_idle(page)
    assert client.get_labels() == labels

    state = client.get_state()
    predictions = [state["classNames"][index] if index >= 0 else None for index in state["predictions"]]
    expected = [label or prediction for label, prediction in zip(labels, predictions, strict=True)]
    assert len({expected[row] for row in range(60) if labels[row] is None} - {None}) == 3
    select_left_fraction(page, 1)
    page.keyboard.press("y")
    wait_until_idle(page)
    assert client.get_labels() == expected


def test_typing_with_answers_selected_goes_into_the_name_field(serve, open_page, recognizer, echoes):
    np.save("new", echoes.values[[1, 22, 43]])
    client = serve("targets.safetensors")
    client.set_labels([0], "edited")
    labels, page = client.get_labels(), open_page(client)
    page.set_input_files("#query-files input", "new.npy")
    for index, name in enumerate(["truck", "T72", "2u-yl"]):
        page.locator("#queries option").nth(index).click()
        page.keyboard.type(name)
        expect(page.locator("#name")).to_have_value(name)
        page.keyboard.press("Enter")
    wait_until_idle(page)
    assert client.get_labels() == [*labels, "truck", "T72", "2u-yl"]


def test_restart_clears_the_selected_answers(serve, open_page, recognizer, echoes):
    client = serve("targets.safetensors")
    client.upload("queries", {"old.npy": echoes.values[1:3]})
    page = open_page(client)
    page.locator("#queries option").first.click()
    client = serve("targets.safetensors", port=urlsplit(client.server.address).port)
    client.upload("queries", {"new.npy": echoes.values[22:24]})
    expect(page.locator("#queries option")).to_have_text([re.compile(r"new\.npy")] * 2)
    expect(page.locator("#label")).to_be_disabled()


def test_dropped_directories_are_enrolled_and_answers_match_the_onnx_download(serve, open_page, echoes):
    for row in range(0, 60, 4):
        Path("trial", echoes.labels[row]).mkdir(parents=True, exist_ok=True)
        np.save(f"trial/{echoes.labels[row]}/{row}", echoes.values[row])
    np.save("new", queries := echoes.values[[1, 21, 41]])
    np.save("wrong", echoes.values[:3, :50])
    client = serve()
    page = open_page(client)
    drop_paths(page, "wrong.npy")
    page.get_by_label("Remove wrong.npy").click()
    expect(page.locator("#welcome")).to_be_visible()
    drop_paths(page, "trial")
    expect(page.locator("#targets bdi")).to_have_text(np.unique(echoes.labels).tolist())
    expect(page.locator("#notices")).to_contain_text("directory names")
    drop_paths(page, "new.npy")
    expect(page.locator("#queries option")).to_have_count(3)

    exported = onnxruntime.InferenceSession(download_file(page, "ONNX file"))
    (nearest,) = exported.run(["nearest"], {"profiles": queries.astype(np.float32)})
    shown = [query["answer"]["nearest"] for query in client.get("queries")["queries"]]
    assert nearest.tolist() == shown == echoes.labels[[1, 21, 41]].tolist()
    page.get_by_role("button", name="Start unlabeled").click()
    expect(page.locator("#label-count")).to_have_text("0 of 15 labeled")


def test_all_of_1500_answers_and_each_bad_file_are_listed(serve, open_page, recognizer, echoes):
    np.save("many", np.tile(echoes.values, (25, 1)))
    for name in ("bad1.npy", "bad2.npy"):
        Path(name).write_text("no array")
    page = open_page(serve("targets.safetensors"))
    drop_paths(page, "bad1.npy", "many.npy", "bad2.npy")
    expect(page.locator("#queries option")).to_have_count(1500)
    expect(page.locator("#errors li")).to_contain_text(["bad2.npy", "bad1.npy"])
    page.locator("#queries option").last.click()
    expect(page.locator("#echo-name")).to_have_text("many.npy row 0")


def test_ambiguous_file_prompts_for_its_option_when_served_or_dropped(serve, open_page, echoes):
    decibels = 20 * np.log10(echoes.values)
    np.savez("data", hrrp_db=decibels)
    np.savez("two", first=decibels[:3], second=decibels[3:6])
    np.save("one", decibels[6])
    page = open_page(serve("data.npz"))
    expect(page.locator("#load-error")).to_contain_text("dB")
    assert "--" not in page.inner_text("#load-error")
    page.locator("#required-options > label select[name=scale]").select_option("db")
    page.get_by_role("button", name="Read", exact=True).click()
    expect(page.locator("#label-count")).to_have_text("0 of 60 labeled")

    page.set_input_files("#query-files input", ["one.npy", "two.npz"])
    page.locator("#options-dialog form > label [name=key]").fill("second")
    page.keyboard.press("Enter")
    expect(page.locator("#queries option")).to_have_count(4)
    expect(page.locator("#errors")).to_be_hidden()


def test_unknown_answers_are_enrolled_in_a_small_window(serve, open_page, echoes):
    rs.Recognizer().fit(echoes[:40]).save("targets.safetensors")
    np.save("new", echoes.values[40:])
    page = open_page(serve("targets.safetensors"))
    page.set_viewport_size({"width": 380, "height": 600})
    page.set_input_files("#query-files input", "new.npy")
    expect(page.locator("#queries option")).to_have_count(20)
    unknown_count = page.locator("#queries .unknown").count()
    assert unknown_count
    page.get_by_role("button", name="Select unknown").click()
    expect(page.locator("#plots canvas")).to_have_count(1)
    page.fill("#name", "drone")
    page.get_by_role("button", name="Enroll").click()
    expect(page.locator("#label-count")).to_have_text(f"{40 + unknown_count} of {40 + unknown_count} labeled")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert "drone" in rs.Recognizer.load(download_file(page, "Recognizer")).classes_


def test_plot_shows_range_and_decibels_zooms_and_follows_the_theme(serve, open_page, echoes):
    def read_point(fraction):
        box = page.locator(".u-over").bounding_box()
        page.mouse.move(box["x"] + fraction * box["width"], box["y"] + 20)
        return [float(number) for number in page.inner_text(".readout").strip(" ()").split(",")]

    rs.save(echoes.replace(gain="keep"), "data.h5")
    page = open_page(serve("data.h5"))
    page.focus("#map")
    page.keyboard.press("ArrowRight")
    cell_size, profile = echoes.cell_size, echoes.values[0]
    x, y = read_point(0.5)
    assert x == pytest.approx(63.5 * cell_size, abs=cell_size)
    assert y == pytest.approx(profile[round(x / cell_size)], 0.01)
    page.check("#decibels")
    assert read_point(0.5) == pytest.approx([x, 20 * np.log10(y)], abs=0.1)
    read_point(0.25)
    page.mouse.down()
    read_point(0.5)
    page.mouse.up()
    assert read_point(0.5)[0] == pytest.approx(0.375 * 127 * cell_size, abs=cell_size)
    page.get_by_role("button", name="Reset zoom").click()
    assert read_point(0.5)[0] == x

    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.click("#theme")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "light")


def test_clip_is_drawn_beside_its_nearest_examples(serve, open_page):
    rs.save(rs.simulate.moving_targets("gestures", count=2, clips=4), "clips.h5")
    page = open_page(serve("clips.h5"))
    page.locator("#map").focus()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("img", name="this clip: velocity (m/s) against time (s)")).to_be_visible()
    expect(page.locator("#plots canvas")).to_have_count(3)
    expect(page.locator("#decibels")).to_be_hidden()
