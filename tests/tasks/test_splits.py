import hashlib
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.errors import InputError
from bench.tasks.card import Card
from bench.tasks.catalog import card_files
from bench.tasks.dataset import prepare
from bench.tasks.rows import Dropped, make_rows
from bench.tasks.splits import fingerprint, split_rows
from bench.tasks.task import builtin_task


def card(*published, **fields):
    sources = [{"file": "a.csv", "split": split} for split in ("train", *published)]
    return Card.parse({"id": "t", "sources": sources, "text": "text", "label": "label"} | fields, "t")


def rows(of, cells):
    return [row for _, row in make_rows(of, enumerate(map(list, cells)), "a.csv", Dropped())]


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


cells = st.lists(
    st.tuples(st.integers(0, 150).map(str), st.sampled_from("ab"), st.integers(0, 20).map(str)), min_size=30
)


@given(cells, st.randoms(), st.sampled_from([None, "author"]))
def test_splits_ignore_row_order_and_share_no_text_or_group(table, rng, group):
    of = card(group=group)
    splits, _ = split_rows(of, {"train": rows(of, table)})
    assert split_rows(of, {"train": rows(of, rng.sample(table, len(table)))})[0] == splits
    kept = sorted(row.texts[0] for split in splits.values() for row in split)
    assert kept == sorted({text for text, *_ in table if len({b for a, b, _ in table if a == text}) == 1})
    for first, second in combinations(splits.values(), 2):
        assert {row.group for row in first} & {row.group for row in second} <= {""}


def test_the_pool_is_carved_in_key_order_and_fingerprinted():
    table = [(f"text {number}", " AB"[1 + number % 2]) for number in range(39)]
    splits, _ = split_rows(card(), {"train": rows(card(), table)})
    ordered = sorted((sha(text), label.lower()) for text, label in table)
    names = ["validation"] * 3 + ["test"] * 3 + ["train"] * 33
    lines = sorted(f"{name}\t{key}\t{label}\n" for name, (key, label) in zip(names, ordered, strict=True))
    assert fingerprint(splits) == sha("".join(lines))


def test_published_splits_stay_whole_and_leave_the_pool():
    given_rows = {
        "train": rows(card(), [(str(n), "a") for n in range(30)]),
        "test": rows(card(), [("1", "a"), ("1", "b")]),
    }
    splits, _ = split_rows(card("test"), given_rows)
    assert [len(split) for split in splits.values()] == [27, 2, 2]
    splits, notes = split_rows(card("test", "validation"), given_rows | {"validation": rows(card(), [("x", "a")])})
    assert len(splits["train"]) == 30
    assert notes == ["1 texts are in both the train and test splits, as given"]


def test_whole_groups_fill_a_tenth_of_each_class_and_leave_one_for_training():
    of = card(group="author")
    table = [(f"a{n}", "a", f"small{n % 25}") for n in range(100)] + [(f"b{n}", "b", f"big{n % 3}") for n in range(90)]
    splits, _ = split_rows(of, {"train": rows(of, table)})
    counts = {name: [sum(row.label == label for row in split) for label in "ab"] for name, split in splits.items()}
    assert counts == {"validation": [12, 30], "test": [12, 30], "train": [76, 30]}
    first_by_hash = sorted({group for _, label, group in table if label == "a"}, key=sha)[:3]
    assert {row.group for row in splits["validation"] if row.label == "a"} == set(first_by_hash)


def test_label_rules():
    ages = card(label={"column": "age", "ranges": {"young": {"below": 35}, "old": {"above": 45}}})
    assert [row.label for row in rows(ages, [("t", age) for age in ("34", "35", "45.0", "46", "")])] == [
        "young",
        "old",
    ]
    with pytest.raises(InputError, match="'forty' in the column 'age' is not a number"):
        rows(ages, [("t", "forty")])
    with pytest.raises(InputError, match="not one of the classes M, F"):
        rows(card(label={"column": "gender", "classes": ["M", "F"]}), [("t", " m "), ("u", "x")])
    assert {row.label for row in rows(card(), [("t", "Caf\u00e9"), ("u", "cafe\u0301")])} == {"caf\u00e9"}
    assert rows(card(text=["a", "b"]), [(" one ", "two", "1.0")])[0][:2] == (sha("one\x1ftwo"), "1")


def test_filters_keep_or_leave_out_several_values():
    table = [("t", label, label) for label in ("A", " b", "c")]
    kept = rows(card(filters=[{"column": "label", "one_of": ["a", "B"]}]), table)
    left = rows(card(filters=[{"column": "label", "none_of": "a"}]), table)
    assert [row.label for row in kept] == ["a", "b"]
    assert [row.label for row in left] == ["b", "c"]


def test_a_declared_missing_value_is_no_label():
    ages = card(label={"column": "age", "missing": "NA", "ranges": {"young": {"below": 35}}})
    assert [row.label for row in rows(ages, [("t", "na"), ("u", "20")])] == ["young"]


def test_a_group_of_several_columns_ignores_case_and_a_final_zero():
    found = rows(
        card(group=["age", "country"]), [("t", "a", "29.0", " IND"), ("u", "a", "29", "ind"), ("v", "a", "", "")]
    )
    assert [row.group for row in found] == ["29\x1find"] * 2


@pytest.mark.parametrize("name", [name for name in card_files() if builtin_task(name).card.expected.fingerprint])
def test_real_data_give_the_pinned_fingerprints(real_data, name):
    task = builtin_task(name)
    assert prepare(task).fingerprint == task.card.expected.fingerprint


def test_real_data_match_the_papers_first_table(real_data, cli):
    for name, label, count, share in (
        ("trustpilot-gender", "m", 5349, 49.97),
        ("trustpilot-age-45", "young", 5269, 52.19),
    ):
        found = cli.json("data", "check", name)
        assert (found["rows"], round(100 * found["labels"][label] / count, 2)) == (count, share)
