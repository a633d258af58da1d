"""The site as a reader uses it, in Chromium."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
from datetime import date
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from bench import citations
from bench.leaderboard.site import build_site
from bench.tasks.catalog import suite_tasks
from tests import made, simulated
from tests.simulated_site import HOSTILE

PAGES = [
    "index",
    "labels",
    "findings",
    "compare",
    "tasks",
    "method",
    "ethics",
    "submit",
    "cite",
    "studies",
    "models/org__large",
    "models/baseline-tfidf",
    "tasks/cola",
    "tasks/reddit-gender",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        made.unavailable("install Chromium to test the site in a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program,
            args=made.OFFLINE_CHROMIUM,
        )


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: problems.append(dialog))
    page.on(
        "request",
        lambda request: None if request.url.startswith(("file:", "http://127.0.0.1")) else problems.append(request.url),
    )
    yield page
    page.close()
    assert not problems


def listed(page):
    rows = page.locator("section[data-metric]:visible .models tr:visible")
    return rows.evaluate_all("rows => rows.map(row => row.dataset.name)")


def follow(link):
    """Clicks a link and waits for the new page's scripts, which a click alone does not."""
    with link.page.expect_event("load"):
        link.click()


def address(page):
    """Asks the page itself, since `page.url` hears of a script's change a moment later."""
    return page.evaluate("location.href")


def test_the_view_sorts_filters_and_lives_in_the_address(built, page):
    page.goto((built / "index.html").as_uri())
    assert listed(page) == ["org/large", "org/base", "org/gpt", HOSTILE, "org/partial"]
    page.get_by_text("Other tasks, scores and filters").click()
    page.get_by_role("radio", name="MDL gain").focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    size = page.locator("section[data-metric=macro_f1]:visible").get_by_role("button", name="Size")
    size.press("Enter")
    size.press("Enter")
    page.get_by_label("Search").fill("ORG/")
    page.get_by_label("Architecture").select_option("encoder")
    assert address(page).endswith("?metric=macro_f1&q=ORG%2F&architecture=encoder&sort=size&order=asc")
    page.goto(address(page))
    assert listed(page) == ["org/partial", "org/base", "org/large"]
    page.get_by_label("Most parameters").fill("137.5")
    assert listed(page) == ["org/partial", "org/base"]
    assert page.locator(".point:visible").count() == 1
    page.get_by_label("Most parameters").fill("1")
    assert (
        page.get_by_text("No model matches").bounding_box()["y"]
        < page.locator("table.board:visible").first.bounding_box()["y"]
    )
    assert page.locator("input[value=full]").count() == 0


def test_the_comparison_under_a_sub_path_says_what_compare_says(built, page, cli):
    found = cli.json("compare", "org/gpt", "org/base", "--suite", "lite", "--results", built.parents[2] / "results")
    kinds = {".css": "text/css", ".svg": "image/svg+xml"}
    page.route(
        "http://127.0.0.1/**",
        lambda route: route.fulfill(
            path=(file := built.parents[1] / urlsplit(route.request.url).path[1:]),
            content_type=kinds.get(file.suffix),
        ),
    )
    page.goto("http://127.0.0.1/sub/path/compare.html?a=org/gpt&b=org/base")
    page.wait_for_selector("#comparison")
    verdict = page.locator("#verdict").inner_text().replace("−", "-")
    assert "org/base is above org/gpt" in verdict and f"{found['low']:.3f} to {found['high']:.3f}" in verdict
    page.get_by_label("Model B").select_option(HOSTILE)
    assert HOSTILE in page.locator("#verdict").inner_text()


def check_every_board_against_its_command(page, cli, site):
    page.goto((site / "compare.html").as_uri())
    boards = page.evaluate("window.comparison.boards")
    for board in boards:
        for a, b in (board["models"][:2], board["models"][::-1][:2]):
            page.goto(f"{(site / 'compare.html').as_uri()}?{urlencode({'board': board['id'], 'a': a, 'b': b})}")
            page.wait_for_selector("#comparison")
            found = cli.json(*shlex.split(page.locator("#command").inner_text())[1:])
            rows = {
                row.locator("th").inner_text(): [
                    float(x)
                    for x in re.findall(r"[+-]?\d\.\d+", row.locator("td").first.inner_text().replace("−", "-"))
                ]
                for row in page.locator(".gaps tbody tr").all()
            }
            for name, gap in ({"Score": found} | (found["by_task"] if found["tasks"][1:] else {})).items():
                assert rows[name] == pytest.approx([gap["difference"], gap["low"], gap["high"]], abs=5.1e-4), board[
                    "id"
                ]
            assert ("is above" in page.locator("#verdict").inner_text()) == found["significant"]
    return [board["id"] for board in boards]


def test_every_boards_command_gives_its_figures(built, page, cli, monkeypatch):
    monkeypatch.chdir(built.parents[2])
    checked = check_every_board_against_its_command(page, cli, built)
    assert {"lite-mdl_gain", "lite-tess-classic", "coding-tess-classic-100", "lite-tess-finetune-50"} <= set(checked)


def test_a_site_of_ones_own_runs_opens_on_them_and_tells_them_apart(page, cli, tiny, survey):
    run = ["run", "--model", tiny, *survey, "--seeds", "0,1"]
    for more in ([], ["--pooling", "last"], ["--layers", "1"], *(["--prefix", word] for word in made.WORDS[:4])):
        cli(*run, *more)
    cli("study", "layers", "--models", tiny, *survey, "--seeds", "0,1", "--no-baselines")
    cli("site", "build")
    page.goto(Path("site/index.html").absolute().as_uri())
    names, legend = (page.locator(selector).all_inner_texts() for selector in (".own tbody th", ".legend li"))
    assert page.locator("h2").first.inner_text().startswith("survey")
    # Both baselines and the plain model stand in the whole models' table and again in the single layers'.
    assert len(set(names)) == len(set(legend)) == 9 and len(legend) == 12
    follow(page.get_by_role("link", name="Studies"))
    assert re.search(r"highest at layer \d of 2.*95% interval", page.locator(".verdict").inner_text())
    assert len(check_every_board_against_its_command(page, cli, Path("site").absolute())) == 2


def test_a_switch_chooses_between_whole_models_and_last_layers(page, cli):
    for model, last, whole in (("org/deep", 0.5, 2), ("org/flat", 1, 1.1)):
        simulated.suite(Path("results"), model, last)
        simulated.suite(Path("results"), model, whole, whole=True)
    cli("site", "build")
    page.goto(Path("site/index.html").absolute().as_uri())
    assert listed(page) == ["org/deep", "org/flat"]
    page.get_by_text("Other tasks, scores and filters").click()
    page.get_by_text("last layer", exact=True).click()
    assert listed(page) == ["org/flat", "org/deep"] and address(page).endswith("?layers=last")
    checked = check_every_board_against_its_command(page, cli, Path("site").absolute())
    assert {"lite-mdl_gain", "lite-mdl_gain-whole"} <= set(checked)


def test_an_unknown_model_or_board_is_named_and_not_swapped(built, page):
    for query, named in (("a=org/base&b=org/gone", "no score for org/gone"), ("board=gone", "no board “gone”")):
        page.goto(f"{(built / 'compare.html').as_uri()}?{query}")
        assert named in page.locator("#verdict").inner_text()
        assert not page.locator("#comparison").is_visible()


def test_back_keeps_the_view_after_the_skip_link(built, page):
    page.goto((built / "index.html").as_uri())
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "content"
    page.get_by_text("Other tasks, scores and filters").click()
    page.get_by_label("Search").fill("base")
    follow(page.locator("section[data-metric]:visible").locator("a.model:visible").first)
    page.go_back()
    assert listed(page) == ["org/base"]


def downloaded(page, section, kind):
    with page.expect_download() as download:
        section.get_by_role("button", name=kind).click()
    return Path(download.value.path()).read_text(encoding="utf-8")


def test_a_sample_size_has_its_own_ranked_table_which_downloads_as_shown(built, page):
    page.goto(f"{(built / 'labels.html').as_uri()}?suite=lite&labels=50&sort=model&order=desc&architecture=encoder")
    section = page.locator("section[data-labels][data-probe]:visible")
    rows = list(csv.DictReader(downloaded(page, section, "CSV").splitlines()))
    records = json.loads((built / "results.json").read_text())

    def f1(size, protocol="classic"):
        wanted = {"model": "org/large", "task": "bill-similarity-lite", "metric": "macro_f1", "train_size": size}
        return made.one(records, protocol=protocol, layer=2 if protocol == "classic" else None, **wanted)["mean"]

    assert [row["Model"] for row in rows] == ["org/large", "org/base", f"'{HOSTILE}", "baseline:tfidf"]
    assert float(rows[0]["macro-F1 from"]) < float(rows[0]["macro-F1"]) == pytest.approx(f1(50), abs=1e-6)
    assert float(rows[0]["Fine-tuned"]) == pytest.approx(f1(50, "finetune"), abs=1e-6)
    assert float(rows[0]["Gain from doubling"]) == pytest.approx((f1(200) - f1(50)) / 2, abs=1e-6)
    assert [rows[0][name] for name in ("metric", "suite", "probe", "labels")] == ["macro_f1", "lite", "linear", "50"]
    assert rows[0]["date"] == str(date.today())
    assert r"=\textless{}img" in downloaded(page, section, "LaTeX")


def test_few_labels_opens_on_the_coding_tasks_and_keeps_them_at_every_size(built, page):
    page.goto((built / "labels.html").as_uri())
    answer = page.locator(".verdict:visible").inner_text()
    assert answer.startswith("With 200 labels, large has the highest macro-F1")
    assert "More labels help" in answer
    for size in ("50", "100", "200", "400"):
        page.get_by_role("radio", name=size, exact=True).check(force=True)
        assert page.locator("th.task:visible").all_inner_texts() == suite_tasks("coding")[:4]


def test_a_row_leads_to_its_comparison_with_the_next_on_the_same_board(built, page):
    page.goto(f"{(built / 'index.html').as_uri()}?metric=macro_f1")
    follow(page.locator("a.versus:visible").nth(1))
    page.wait_for_selector("#comparison")
    chosen = [page.get_by_label(name).input_value() for name in ("Board", "Model A", "Model B")]
    assert chosen == ["lite-macro_f1", "org/base", "org/gpt"]


def test_a_phones_first_screen_has_the_answer(built, page):
    page.set_viewport_size({"width": 390, "height": 660})
    page.goto((built / "labels.html").as_uri())
    box = page.locator(".verdict:visible").bounding_box()
    assert box["y"] + box["height"] < 660


@pytest.mark.slow
def test_downloaded_latex_and_bibtex_compile_and_fit_the_page(built, page, cli, survey):
    if not shutil.which("pdflatex"):
        made.unavailable("install TeX Live to compile the downloads")
    page.goto((built / "index.html").as_uri())
    parts = [
        *(downloaded(page, section, "LaTeX") for section in page.locator("section:visible").all()),
        cli("board", "--by-task", "--format", "latex").stdout,
    ]
    cli("run", "--model", "baseline:tfidf", *survey, "--protocol", "classic")
    cli("report")
    parts += [Path("report", name).read_text() for name in ("methods.tex", "classes.tex")]
    page.goto((built / "cite.html").as_uri())
    Path("refs.bib").write_text("\n".join([*page.locator("pre").all_inner_texts(), citations.RIDGE, citations.DSL]))
    start, end = (
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}",
        r"\nocite{*}\bibliographystyle{plain}\bibliography{refs}\end{document}",
    )
    Path("paper.tex").write_text("\n\n".join([start, *parts, end]))
    for program in (["pdflatex", "-halt-on-error"], ["bibtex"], ["pdflatex", "-halt-on-error"]):
        subprocess.run([*program, "paper"], check=True, capture_output=True)
    log = Path("paper.log").read_text(errors="replace")
    assert "Float too large" not in log
    assert not [points for points in re.findall(r"Overfull \\hbox \((\d+)", log) if int(points) > 20]
    assert Path("paper.bbl").read_text().count(r"\bibitem") == 5


def test_filters_apply_to_the_curves(built, page):
    page.goto(f"{(built / 'labels.html').as_uri()}?suite=lite&q=large")
    assert page.locator(".legend li:visible").all_inner_texts() == [
        "org/large",
        "org/large (fine-tuned)",
        "baseline:tfidf",
    ]


@pytest.mark.parametrize("scripts", [True, False])
def test_a_model_keeps_its_colour_in_every_chart_and_a_fine_tuned_curve_takes_no_place(tmp_path, page, scripts):
    results, site = tmp_path / "results", tmp_path / "site"
    for place in range(7):
        for task in suite_tasks("coding"):
            simulated.result(results, f"org/m{place}", task, "classic", 2 - place / 4)
    simulated.result(results, "org/m1", "fomc", "finetune", 1, sizes=[200, 800])
    build_site(results, site, None)
    if not scripts:
        (site / "static/board.js").write_text("")
    page.goto(f"{(site / 'labels.html').as_uri()}")
    charts = page.locator("section[data-suite=coding][data-probe=linear] .chart").evaluate_all(
        """charts => charts.map(chart => Object.fromEntries([...chart.querySelectorAll(".legend li:not([hidden])")]
            .map(key => [key.textContent, key.firstElementChild.getAttribute("class")])))"""
    )
    looks = {f"org/m{place}": f"series colour-{place} dash-{place % 5}" for place in range(6)}
    with_tuned = looks | {"org/m1 (fine-tuned)": f"{looks['org/m1']} tuned"}
    assert charts == [with_tuned if task == "fomc" else looks for task in suite_tasks("coding")]


def test_on_a_phone_the_name_stays_in_view_and_in_print_the_table_is_whole(built, page):
    page.set_viewport_size({"width": 375, "height": 800})
    page.goto((built / "index.html").as_uri())
    box = page.locator("section[data-metric]:visible .scroll")
    box.evaluate("box => box.scrollLeft = 9999")
    assert box.locator("tbody th").first.bounding_box()["x"] >= 0
    page.set_viewport_size({"width": 960, "height": 800})
    page.emulate_media(media="print")
    assert box.evaluate("box => box.firstElementChild.offsetWidth") <= 960


def test_a_study_shows_its_question_figures_data_and_tables(built, page):
    page.goto((built / "studies.html").as_uri())
    assert page.locator("h2").all_inner_texts() == ["figures-alone", f"{HOSTILE} MLP probe"]
    assert not page.locator("table").is_visible()
    page.locator("details").evaluate_all("folded => folded.forEach(each => each.open = true)")
    assert page.locator(".study img").evaluate_all("images => images.map(each => each.naturalWidth)") == [900, 900]
    assert page.get_by_role("link", name="its data").count() == 1
    assert page.locator("tbody tr > *").all_inner_texts() == [HOSTILE, "−0.250"]


def test_tables_are_readable_without_javascript(built, browser):
    page = browser.new_page(java_script_enabled=False)
    page.goto((built / "index.html").as_uri())
    assert page.locator("table.board:visible").count() == page.locator("table.board").count() == 4
    assert not page.locator("form").is_visible()
    page.close()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 375)])
def test_every_kind_of_page_passes_axe_and_fits_the_screen(built, page, scheme, width):
    if not os.environ.get("BENCH_TEST_AXE"):
        made.unavailable("set BENCH_TEST_AXE to axe.min.js (npm package axe-core) to check accessibility")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for name in PAGES:
        page.goto((built / f"{name}.html").as_uri())
        page.add_script_tag(path=os.environ["BENCH_TEST_AXE"])
        violations = page.evaluate(
            "axe.run({preload: false}).then(found => found.violations.map(each => [each.id, each.nodes[0].html]))"
        )
        assert (name, violations, page.evaluate("document.documentElement.scrollWidth")) == (name, [], width)


def test_the_answer_and_the_links_follow_the_filters(built, page):
    page.goto((built / "index.html").as_uri())
    answer = page.locator(".verdict:visible b")
    assert answer.inner_text().startswith("large has the highest")
    page.goto((built / "index.html").as_uri() + "?most=130")
    assert answer.inner_text() == "base is the best of the 3 ranked models that match these filters."
    page.goto((built / "index.html").as_uri() + "?q=g/l")
    assert page.locator(".versus:visible").count() == 0
    page.locator("input[name=q]").fill("s")
    assert listed(page) == ["org/base", HOSTILE]
    assert page.locator(".versus:visible").inner_text() == "against no. 4"
    follow(page.locator(".versus:visible"))
    assert [page.locator(f"select[name={side}]").input_value() for side in "ab"] == ["org/base", HOSTILE]


def test_a_table_is_never_sorted_by_a_hidden_column(built, page):
    page.goto((built / "index.html").as_uri() + "?columns=tasks&sort=cola&order=asc")
    assert listed(page)[0] == HOSTILE
    page.locator("select[name=columns]").select_option("")
    assert listed(page)[0] == "org/large"
    assert "sort" not in address(page)


def test_latex_has_the_columns_that_are_shown_in_tables_that_fit_a_page(built, page):
    def downloaded(query):
        page.goto((built / "index.html").as_uri() + query)
        with page.expect_download() as download:
            page.locator("section[data-metric]:visible button", has_text="LaTeX").click()
        return Path(download.value.path()).read_text(encoding="utf-8")

    assert "trustpilot-age" not in downloaded("")
    with_tasks = downloaded("?columns=tasks")
    assert all(task in with_tasks for task in ("trustpilot-age", "cola")), with_tasks
    assert max(map(len, re.findall(r"begin{tabular}{(\w+)}", with_tasks))) == 5
