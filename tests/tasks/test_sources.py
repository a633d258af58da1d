import hashlib
import socket
from pathlib import Path

import pytest

from bench.errors import DataUnavailable
from bench.tasks.dataset import prepare
from bench.tasks.task import load_task
from tests import true_shape
from tests.made import serving, survey_rows, write_csv


@pytest.fixture
def content(tmp_path):
    return write_csv(tmp_path / "upstream/rows.csv", survey_rows(60)).read_bytes()


def remote_card(address, content, more=""):
    source = f"{{file: mine/rows.csv, url: '{address}/rows.csv', sha256: {hashlib.sha256(content).hexdigest()}}}"
    Path("card.yaml").write_text(f"sources: [{source}]\ntext: text\nlabel: label\n{more}")
    return "card.yaml"


def downloaded():
    return [path for path in Path("cache/downloads").rglob("*") if path.is_file()]


def test_passing_faults_are_retried_and_a_damaged_copy_is_replaced(cli, content):
    answers = [
        (503, b""),
        (429, b"", {"Retry-After": 1}),
        (200, content),
        (502, b""),
        (200, content),
    ]
    with serving(lambda *_: answers.pop(0)) as address:
        first = cli.json("data", "check", remote_card(address, content))
        assert cli.json("data", "check", "card.yaml") == first and len(answers) == 2
        downloaded()[0].write_bytes(content[:-30])
        assert cli.json("data", "check", "card.yaml") == first and not answers


@pytest.mark.parametrize(
    ("answer", "tries", "message"),
    [
        ((200, b"other"), 1, "checksum"),
        ((200, b"cut", {"Content-Length": 99}), 1, "broke"),
        ((404, b""), 1, "answered 404"),
        ((503, b""), 5, "answered 503"),
    ],
)
def test_a_failed_download_leaves_nothing(cli, content, answer, tries, message):
    asked = []
    with serving(lambda *request: asked.append(request) or answer) as address:
        assert message in cli("data", "fetch", remote_card(address, content), code=1).stderr
    assert (len(asked), downloaded()) == (tries, [])


def test_an_unreachable_host_is_tried_once(content, monkeypatch):
    with serving(None) as address:
        task = load_task(remote_card(address, content))
    attempts, look_up = [], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda *where: attempts.append(where) or look_up(*where))
    for _ in range(2):
        with pytest.raises(DataUnavailable, match="cannot be reached"):
            prepare(task)
    assert len(attempts) == 1


def test_nothing_is_fetched_before_terms_are_accepted_and_acceptance_is_remembered(cli, content):
    asked = []
    with serving(true_shape.files_in(Path("upstream"), asked)) as address:
        card = remote_card(address, content, "consent: {name: rtgender, url: 'https://example.org'}")
        assert "--accept-terms rtgender" in cli("data", "fetch", card, code=1).stderr
        assert "no terms named" in cli.refuses("data", "fetch", card, "--accept-terms", "yes")
        assert not asked
        cli("data", "fetch", card, "--accept-terms", "RtGender")
        cli("cache", "clear", "--downloads")
        cli("data", "fetch", card)
    assert len(asked) == 2


def test_the_data_folder_needs_no_terms_is_verified_and_is_never_written(cli, content, monkeypatch):
    copy = write_csv(Path("data/mine/rows.csv"), survey_rows(60))
    monkeypatch.setenv("BENCH_DATA_DIR", "data")
    card = remote_card("http://127.0.0.1:9", content, "consent: {name: rtgender, url: 'https://example.org'}")
    assert cli.json("data", "check", card)["rows"] == 60
    copy.write_bytes(content[:-30])
    assert "checksum" in cli.refuses("data", "check", card)
    assert list(Path("data").rglob("*.*")) == [copy] and copy.read_bytes() == content[:-30]


def test_bill_similarity_downloads_by_its_blob_id(tmp_path):
    true_shape.bill_files(tmp_path)
    with serving(true_shape.files_in(tmp_path)) as address:
        task = true_shape.served_from("bill-similarity", address, tmp_path)
        train = tmp_path / "train_sub_sec_pairs.csv"
        whole = train.read_bytes()
        train.write_bytes(whole.replace(b"w1 ", b"w2 "))
        with pytest.raises(DataUnavailable, match="checksum"):
            prepare(task)
        train.write_bytes(whole)
        assert prepare(task).sizes == {"train": 3305, "validation": 472, "test": 944}


def test_regulatory_barrier_takes_a_users_copies(cli, tmp_path):
    assert "bench data add regulatory-barrier" in cli("data", "check", "regulatory-barrier", code=1).stderr
    train, test = true_shape.barrier_files(tmp_path / "mine")
    train, test = train.rename("a.csv"), test.rename("b.csv")
    assert "300 rows where its card expects 2,401" in cli.refuses("data", "add", "regulatory-barrier", test, train)
    assert "not published" in cli("data", "status", "regulatory-barrier").stdout
    cli("data", "add", "regulatory-barrier", train, test)
    cli("cache", "clear", "--downloads")
    assert cli.json("data", "check", "regulatory-barrier")["splits"] == {
        "train": 2161,
        "validation": 240,
        "test": 300,
    }


@pytest.mark.parametrize(
    "site",
    [
        "fb-wiki",
        *(pytest.param(site, marks=pytest.mark.slow) for site in ("fb-congress", "fitocracy", "reddit")),
    ],
)
def test_full_rtgender_at_its_true_size(site, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_ACCEPT_TERMS", "rtgender")
    true_shape.rtgender_file(tmp_path / Path(load_task(f"{site}-gender").card.sources[0].file).name, site)
    _, rows, _, _, empty, _ = true_shape.RTGENDER[site]
    with serving(true_shape.files_in(tmp_path)) as address:
        plain, by_author = (
            prepare(true_shape.served_from(f"{site}-gender{end}", address, tmp_path)) for end in ("", "-by-author")
        )
    assert plain.sizes == {"train": 16000, "validation": 2000, "test": 2000}
    assert (plain.summary()["rows"], plain.dropped, len(by_author.rows)) == (rows - empty, empty, 20000)
    authors = [{row.group for row in split} for split in by_author.splits.values()]
    assert sum(map(len, authors)) == len(set.union(*authors))


def test_added_files_belong_to_one_card(cli):
    for name, count in (("a", 60), ("b", 90)):
        Path(f"{name}.yaml").write_text("sources: [{file: train.csv}]\ntext: text\nlabel: label\n")
        cli("data", "add", f"{name}.yaml", write_csv(Path(name, "train.csv"), survey_rows(count)))
    assert [cli.json("data", "check", f"{name}.yaml")["rows"] for name in "ab"] == [60, 90]
