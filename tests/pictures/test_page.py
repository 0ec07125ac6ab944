import html
import json
import os
import re
import shutil
import subprocess

import pytest

from fitkit.report import page as report

FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync"

# Each page runs in a frame as wide as a phone, since a headless window cannot be that narrow.
FRAME = """<!doctype html><meta charset="utf-8"><pre id="found"></pre><script>
const found = {};
addEventListener("message", ({ data }) => {
  found[data.name] = data;
  document.getElementById("found").textContent = JSON.stringify(found);
});</script>"""
PROBE = """<script>addEventListener("load", () => {
  for (const fold of document.querySelectorAll("details")) fold.open = true;
  const found = {
    name, title: document.title, text: document.body.innerText,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    images: [...document.images].map((image) => image.naturalWidth),
    tags: [...new Set([...document.querySelectorAll("main *")].map((element) => element.localName))],
  };
  const box = document.querySelector("input");
  if (name === "thousand") {
    const table = box.parentNode.querySelector(".tall table");
    const shown = () => [...table.querySelectorAll("tbody tr:not([hidden])")];
    const names = () => shown().map((row) => row.cells[0].textContent);
    found.rows = names().length;
    table.tHead.rows[0].cells[3].firstChild.click();
    table.tHead.rows[0].cells[3].firstChild.click();
    found.sorted = names().slice(0, 2);
    box.value = "WELL skipped";
    box.dispatchEvent(new Event("input"));
    found.filtered = names();
  }
  parent.postMessage(found, "*");
});</script>"""


def page_of(run):
    return (run.folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def in_browser(tmp_path_factory, compared, thousand, awkward):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    folder, frames = tmp_path_factory.mktemp("browser"), FRAME
    for name, run in {"compared": compared, "thousand": thousand, "awkward": awkward}.items():
        (folder / f"{name}.html").write_text(page_of(run) + PROBE, encoding="utf-8")
        frames += f'<iframe name="{name}" src="{name}.html" width="375"></iframe>'
    (folder / "frames.html").write_text(frames)
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *FLAGS.split(), *as_root, f"--user-data-dir={folder / 'profile'}"]
    command += ["--virtual-time-budget=5000", "--dump-dom", (folder / "frames.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True).stdout
    return json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', dom, re.DOTALL).group(1)))


def test_the_page_leads_with_the_answer_and_its_pictures_load(in_browser, compared):
    page = in_browser["compared"]
    order = [
        "Best model",
        compared.best().equation,
        "std. error",
        "Ranking",
        "Solvers",
        "Plots",
        "Provenance",
    ]
    places = [page["text"].index(words) for words in order]
    assert places == sorted(places)
    assert len(page["images"]) == 3 and min(page["images"]) > 500


def test_no_page_is_wider_than_a_phone(in_browser):
    assert [page["overflow"] for page in in_browser.values()] == [0, 0, 0]


def test_a_thousand_rows_can_be_sorted_and_filtered(in_browser):
    page = in_browser["thousand"]
    assert page["rows"] == 1000
    assert [name.rstrip(" !") for name in page["sorted"]] == ["well 999", "well 998"]
    assert page["filtered"] == ["well 700 !"]


def test_names_stay_text_in_a_browser(in_browser, awkward_names):
    page = in_browser["awkward"]
    assert page["title"] == "trial"
    assert all(name in page["text"] for name in [*awkward_names, "{{ 7*7 }}", "</title><u>", "<em>$b$"])
    assert not {"script", "em", "i", "u"} & set(page["tags"])
    assert all(page["images"])


def test_the_page_needs_no_other_file(compared):
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page_of(compared)))
    assert "url(" not in page_of(compared)


def test_each_plot_is_written_in_each_format(compared, awkward):
    names = sorted(path.name for path in (compared.folder / "plots").iterdir())
    stems = ["01-table-decay-fit", "02-table-models", "03-table-history"]
    assert names == [f"{stem}.{suffix}" for stem in stems for suffix in ("pdf", "png", "svg")]
    assert all(re.fullmatch(r"[\w-]+\.svg", path.name) for path in (awkward.folder / "plots").iterdir())
    assert "Not drawn" not in page_of(awkward)


def test_a_new_report_removes_old_plots_and_nothing_else(compared, tmp_path):
    shutil.copytree(compared.folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "plots" / "mine.png").touch()
    report.write(tmp_path, compared.results, compared.fits.__getitem__, formats=())
    assert [path.name for path in (tmp_path / "plots").iterdir()] == ["mine.png"]


def test_a_plot_that_fails_does_not_lose_the_page(compared, tmp_path):
    def lost(index):
        raise RuntimeError("the plugin broke")

    report.write(tmp_path, compared.results, lost)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "the plugin broke" in page and "Ranking" in page


def test_a_notebook_draws_few_of_a_thousand_fits_and_runs_no_script(thousand):
    asked = []
    shown = report.html(thousand.results, lambda index: asked.append(index) or thousand.fits[index])
    assert 0 < len(asked) <= 48 and 700 in asked
    assert "<img" in shown and "<script" not in shown and "Not drawn" not in shown
    assert len(shown) < 1_000_000
