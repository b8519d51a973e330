"""The HTML report, in a real browser."""

import base64
import io
import re
import shlex
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from builder import new_graph
from harness import EXAMPLE, NO_FLOOR, call, float_weights, samples
from models import dense, small_cnn
from tasks import Stage
from test_detection import coco_of, scene, ssd

HOSTILE = "</script><b>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def opened(browser, path):
    """The page, which must ask for no other file and log no error."""
    page, problems = browser.new_page(offline=True), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda r: r.url == path.as_uri() or problems.append(r.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert not problems


def column(page, heading):
    index = page.locator("#layers th").all_inner_texts().index(heading) + 1
    return page.locator(f"#layers tbody tr:not([hidden]) td:nth-child({index})").all_text_contents()


def test_the_table_sorts_and_filters(tool, browser):
    report = tool.folder / "report.html"
    flags = ["--std", 255, "--labels", EXAMPLE / "evaluation_labels.npy", "--report", report]
    result = tool.quantize(EXAMPLE / "model.tflite", EXAMPLE / "evaluation.npz", *flags)
    layers = result.summary["check"]["layers"]
    with opened(browser, report) as page:
        top1 = result.summary["check"]["accuracy"]["quantized"]
        assert f"{top1:.1%}" in page.locator(".cards").first.inner_text()
        assert page.locator("h2").first.inner_text() == "What to try next"
        assert column(page, "Name") == [layer["name"] for layer in layers]
        assert page.locator("#layers svg").count() == len(layers)
        by_blame = [layer["name"] for layer in sorted(layers, key=lambda one: -one["blame"])]
        assert by_blame != column(page, "Name")
        page.get_by_role("button", name="Blame").click()
        assert column(page, "Name") == by_blame
        page.get_by_role("button", name="Blame").click()
        assert column(page, "Name")[-1] == by_blame[0]
        page.get_by_role("button", name="Name").click()
        assert column(page, "Name") == sorted(by_blame)
        page.fill("#filter", "fully_conn")
        assert column(page, "Operator") == ["FULLY_CONNECTED"]
        for step in result.summary["steps"]:
            assert page.get_by_role("cell", name=step["name"]).count() == 1


def uneven(random, name):
    """A model whose middle layer, of that name, has nearly all the blame."""
    graph = new_graph()
    matrix = random.normal(size=(16, 16))
    matrix[:, 0] = 300
    x = graph.op("MUL", [graph.input((1, 16), name=name + " in"), [0.0] + [1.0] * 15])
    x = graph.dense(x, matrix, name=name)
    return graph.output(dense(graph, graph.op("SIN", [x], name=name + "sin"), random, 4))


@pytest.mark.parametrize("name", [HOSTILE, "\"'><img src=x onerror=alert(1)>", "a(b*/$'é"])
def test_names_stay_text_and_advice_can_be_pasted(tool, browser, random, name):
    graph, report = uneven(random, name), tool.folder / "report.html"
    data = samples(graph)
    result = tool.quantize(graph, data, "--effort", "fast", *NO_FLOOR)
    models = tool.save(graph), tool.save(result, "<i>.tflite")
    call("compare", *models, *tool.data(data), "--html", report)
    with opened(browser, report) as page:
        assert name in column(page, "Name")
        assert page.locator("h1").inner_text() == "<i>.tflite"
        assert page.locator("td b, img, script").count() == 1
        advice = [shlex.split(text) for text in page.locator("td code").all_text_contents()]
    assert {flags[0] for flags in advice} >= {"--min-sqnr", "--keep-float"}
    for flags in advice:
        better = tool.quantize(graph, data, "--effort", "fast", *NO_FLOOR, *flags)
        assert "matches no operator" not in better.warnings
        if flags[0] == "--keep-float":
            assert float_weights(better) == ["FULLY_CONNECTED"]


def test_a_report_without_samples_says_so(tool, browser, random):
    tool.quantize(small_cnn(random), None, "--report", tool.folder / "report.html")
    with opened(browser, tool.folder / "report.html") as page:
        assert page.locator(".verdict").inner_text().startswith("Not measured")
        assert "dynamic mode keeps activations float" in page.inner_text("body")


def test_a_report_of_two_thousand_operators_stays_small(tool, browser, random):
    graph, report = new_graph(), tool.folder / "report.html"
    x = graph.input((1, 8))
    for _ in range(2000):
        x = graph.dense(x, np.linalg.qr(random.normal(size=(8, 8)))[0])
    tool.quantize(graph.output(x), samples(graph, 2), "--report", report, "--strict", *NO_FLOOR)
    assert report.stat().st_size < 3e6
    with opened(browser, report) as page:
        page.locator("#layers button").get_by_text("Own").click()
        own = [float(re.match(r"[-\d.]+", text)[0]) for text in column(page, "Own")]
        assert len(own) == 2001
        assert own == sorted(own)


def test_a_report_cannot_replace_an_input(tool, random):
    graph = small_cnn(random)
    message = tool.refusal(graph, samples(graph), "--report", tool.folder / "data.npz")
    assert "also uses that file" in message


def test_the_worst_samples_are_drawn(tool, browser, random):
    boxes, classes = scene(random, count=9)
    moved = boxes.copy()
    moved[4] += 0.2
    moved[6, 0] += 0.02
    stage = Stage(tool, ssd(boxes, classes), ssd(moved, classes))
    labels = coco_of(boxes, classes, categories=range(3))
    for category in labels["categories"]:
        category["name"] = HOSTILE
    report = tool.folder / "report.html"
    stage.metric("--labels", stage.save("labels.json", labels), "--html", report)
    with opened(browser, report) as page:
        assert "mAP" in page.locator(".cards").first.inner_text()
        assert page.locator("p:has(+ svg.hidden) .name").all_inner_texts() == ["004.png", "006.png"]
        worst = page.locator(".sample").first
        assert worst.locator("figcaption").all_inner_texts() == ["Labels", "Float", "Quantized"]
        assert worst.locator("text").first.text_content() == HOSTILE
        for figure, shown in zip(worst.locator("svg").all(), (boxes, boxes, moved), strict=True):
            lefts = figure.evaluate(
                "svg => [...svg.querySelectorAll('rect')].map("
                "box => box.getBBox().x / svg.querySelector('use').getBBox().width)"
            )
            assert sorted(lefts) == pytest.approx(shown[4, :, 0], abs=1e-3)


def test_masks_are_drawn_and_a_loss_is_the_verdict(tool, browser, random):
    truth = random.integers(3, size=(8, 16, 24))
    found = np.where(random.random(truth.shape) < 0.2, 0, truth)
    stage, report = Stage(tool, [truth], [found]), tool.folder / "report.html"
    labels = stage.save("masks.npy", truth)
    metric = stage.metric("--metric", "miou", "--labels", labels, "--html", report)
    index = metric["worst_samples"][0]["index"]
    with opened(browser, report) as page:
        assert "The mIoU is worse" in page.locator(".verdict").inner_text()
        drawn = page.locator(".sample").first.locator(".mask").all()
        for image, masks in zip(drawn, (truth, truth, found), strict=True):
            png = base64.b64decode(image.get_attribute("href").split(",")[1])
            pixels = np.array(Image.open(io.BytesIO(png)).resize((24, 16), Image.NEAREST))
            assert np.array_equal(pixels[..., 3] > 0, masks[index] > 0)
