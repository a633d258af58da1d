"""A user's numbers, classes, guesses and variables are read as meant, or refused with the cause."""

import csv
from pathlib import Path

import numpy as np
import pandas
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.errors import InputError
from bench.tables.cells import numbers_in
from bench.tables.writing import variable_names
from tests import made
from tests.made import one, write_csv

CLASSES = ("defence", "health", "schools")
ROWS = [row[1:3] for row in made.survey_rows(300, CLASSES)[1:]]
TEXTS = [text for text, _ in ROWS]
COLUMNS = ("--text-column", "text", "--label-column", "topic", "--data", "coded.csv")


@pytest.fixture(autouse=True)
def files():
    write_csv(Path("coded.csv"), [["text", "topic"], *ROWS[:150]])
    write_csv(Path("corpus.csv"), [["text"], *([text] for text in TEXTS)])


def label(corpus="corpus.csv", output="out.csv", model="baseline:tfidf"):
    return "label", "--model", model, *COLUMNS, "--random-sample", "--unlabelled", corpus, "--output", output


def with_column(name, cells, rows=300):
    return write_csv(Path("corpus.csv"), [["text", name], *([TEXTS[at], cells[at % len(cells)]] for at in range(rows))])


def groups(summary):
    return {record["group"]: record["rows"] for record in summary["groups"]}


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_column_of_numbers_is_read_alike_with_any_separators(cents, marks):
    written = {f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)): value / 100 for value in cents}
    assert numbers_in(written, "income") == pytest.approx(written)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["750", "1,250", "1,000,000"], {"500 to 999": 100, "1000 to 1499": 100, "1000000 to 1000499": 100}),
        (["750,5", "1.250"], {"500 to 999": 150, "1000 to 1499": 150}),
        (["0,5", "1,250"], {"0 to 499": 300}),
        (["99", "999", "-99", "NA"], {"-500 to -1": 75, "0 to 499": 75, "500 to 999": 75, "(none)": 75}),
    ],
)
def test_bins_hold_the_numbers_that_were_meant(cli, cells, expected):
    assert groups(cli.json(*label(with_column("income", cells)), "--by", "income:500")) == expected


def test_numbers_that_can_be_read_in_two_ways_are_refused(cli):
    corpus = with_column("income", ["750", "1,250"])
    sample = ("sample", "--data", corpus, "--text-column", "text", "--rows", 30, "--output", "sheet.csv")
    for command in (label(), sample):
        assert "1,250 could be 1250 or 1.25" in cli.refuses(*command, "--by", "income:500")
    with pytest.raises(InputError, match="two ways"):
        numbers_in(["1,5", "1.5"], "income")


def test_a_cards_ranges_read_numbers_in_the_same_way(cli):
    with_column("income", ["750,5", "1.250"])
    rule = "{column: income, ranges: {low: {below: 1000}, high: {above: 1000}}}"
    Path("income.yaml").write_text(f"sources: [{{file: corpus.csv}}]\ntext: text\nlabel: {rule}")
    assert cli.json("data", "check", "income.yaml")["labels"] == {"high": 150, "low": 150}


def test_a_control_of_numbers_explains_as_much_in_any_unit(cli):
    def gain(unit):
        rows = [
            [text, topic, f"{(CLASSES.index(topic) + at / 999) * unit:.12f}"] for at, (text, topic) in enumerate(ROWS)
        ]
        write_csv(Path("coded.csv"), [["text", "topic", "rate"], *rows])
        run = ("run", "--model", "baseline:tfidf", *COLUMNS, "--protocol", "mdl", "--seeds", 0)
        return one(cli.json(*run, "--control", "column:rate"), metric="mdl_gain_beyond_control")["mean"]

    assert gain(1e-5) == pytest.approx(gain(1), abs=1e-4)


def test_a_control_of_whole_numbers_must_say_whether_they_are_ids(cli):
    def gain(control, speech):
        rows = [[text, topic, speech(CLASSES.index(topic) * 100 + at // 6)] for at, (text, topic) in enumerate(ROWS)]
        write_csv(Path("coded.csv"), [["text", "topic", "speech"], *rows])
        run = ("run", "--model", "baseline:tfidf", *COLUMNS, "--protocol", "mdl", "--seeds", 0, "--control", control)
        return one(cli.json(*run), metric="mdl_gain_beyond_control")["mean"]

    assert gain("column:speech:categories", str) == pytest.approx(gain("column:speech", "s{}".format), abs=1e-4)
    assert gain("column:speech:numbers", str) == pytest.approx(gain("column:speech", "{}.5".format), abs=1e-4)
    assert gain("column:speech:numbers", str) < gain("column:speech:categories", str) - 0.1
    assert "column:speech:categories" in cli.refuses(
        "run", "--model", "baseline:tfidf", *COLUMNS, "--control", "column:speech"
    )


def test_groups_of_two_files_that_differ_in_letter_case_are_refused(cli):
    for name, rows, speaker in (("coded.csv", ROWS[:150], "Speaker{}"), ("test.csv", ROWS[150:], "SPEAKER{}")):
        write_csv(
            Path(name), [["text", "topic", "by"], *([*row, speaker.format(at % 20)] for at, row in enumerate(rows))]
        )
    assert "20 groups are in both" in cli.refuses(
        "data", "check", *COLUMNS, "--test-data", "test.csv", "--group-column", "by"
    )


@pytest.mark.parametrize(
    ("classes", "slip", "why"),
    [
        (CLASSES, "defense", "nearly 'defence'"),
        (CLASSES, "\uff48ealt\uff48", "nearly 'health'"),
        (CLASSES, "haelth", "nearly 'health'"),
        (CLASSES, "schools.", "nearly 'schools'"),
        (CLASSES, "-98", "a number unlike"),
        (("1", "2", "3"), "98", "a number unlike"),
        (("-1", "0", "1"), "8", "a number unlike"),
    ],
)
def test_a_tiny_class_that_looks_like_a_slip_is_refused_with_its_lines(cli, classes, slip, why):
    rows = [
        [text, slip if at in (3, 7) else classes[CLASSES.index(topic)]] for at, (text, topic) in enumerate(ROWS[:150])
    ]
    write_csv(Path("coded.csv"), [["text", "topic"], *rows])
    for command in (label(), ("run", "--model", "baseline:tfidf", *COLUMNS)):
        refusal = cli.refuses(*command)
        assert why in refusal and "coded.csv, line 5; coded.csv, line 9" in refusal
    assert cli.json(*label(), f"--keep-labels={','.join(classes)}")["macro_f1"]["value"] > 0.9
    assert slip in cli.json(*label(), f"--keep-labels={','.join([*classes, slip])}")["classes"]


@pytest.mark.parametrize(
    "classes",
    [
        ("male", "other", "female"),
        ("type a", "type b", "type c"),
        ("wave 1", "wave 2", "wave 3"),
        ("1", "2", "4"),
        ("a", "b", "c"),
    ],
)
def test_a_tiny_class_of_its_own_is_read_unless_the_codebook_lacks_it(cli, classes):
    rows = [[text, classes[2 if at < 3 else at % 2]] for at, text in enumerate(TEXTS[:150])]
    write_csv(Path("coded.csv"), [["text", "topic"], *rows])
    assert cli.json("data", "check", *COLUMNS)["labels"][classes[2]] == 3
    write_csv(Path("codebook.csv"), [["label", "description"], [classes[0], "w1"], [classes[1], "w11"]])
    for command in (label(), ("run", "--model", "baseline:tfidf", *COLUMNS)):
        assert "is not in the codebook" in cli.refuses(*command, "--codebook", "codebook.csv")


def test_a_codebook_with_other_columns_is_told_what_to_rename(cli):
    write_csv(Path("codebook.csv"), [["code", "description_md"], ["health", "w11"]])
    assert "Rename the codebook's column of classes to 'label'" in cli.refuses(*label(), "--codebook", "codebook.csv")


def test_guesses_for_the_coded_rows_alone_are_refused(cli):
    topics = [topic for _, topic in ROWS]
    with_column("guess", topics[:150] + [""] * 150)
    assert "no guess for 100% of the uncoded rows" in cli.refuses(*label(model="column:guess"))
    with_column("guess", [topic if at % 5 else "" for at, topic in enumerate(topics)])
    assert 0.7 < cli.json(*label(model="column:guess"))["macro_f1"]["value"] < 0.95


@pytest.mark.parametrize("dress", ["**{}**", "{}.", '"{}"', "`{}`", "**{}.**"])
def test_a_guess_in_markup_is_its_class(cli, dress):
    with_column("guess", [dress.format(topic.title()) for _, topic in ROWS])
    summary = cli.json(*label(model="column:guess"), "--keep-labels", "defence,health")
    assert summary["macro_f1"]["value"] > 0.999


def test_guesses_from_0_are_not_taken_for_probabilities_of_classes_from_1(cli):
    write_csv(Path("coded.csv"), [["text", "topic"], *([text, 1 + at % 2] for at, text in enumerate(TEXTS[:150]))])
    with_column("guess", [0, 1])
    assert "the guess '0'" in cli.refuses(*label(model="column:guess"))


def test_a_text_of_two_lines_is_found_in_a_corpus_that_was_saved_on_windows(cli):
    rows = [[text.replace(" ", "\r\n", 1), topic] for text, topic in ROWS]
    for name, part in (("coded.csv", rows[:150]), ("corpus.csv", rows)):
        pandas.DataFrame(part, columns=["text", "topic"]).to_csv(name, index=False, lineterminator="\r\n")
    cli(*label())
    assert pandas.read_csv("out.csv")["coded_as"].count() == 150


def test_a_guess_that_only_mentions_a_class_is_not_taken_for_another(cli):
    with_column("guess", [f"Topic: {topic}" for _, topic in ROWS])
    assert "'topic: defence'" in cli.refuses(*label(model="column:guess"), "--keep-labels", "defence,health")


def test_a_blank_probability_beside_others_is_zero(cli):
    def probabilities(blank):
        rows = [
            [text, *(0.9 if name == topic else 0.1 if name == "health" else blank for name in CLASSES)]
            for text, topic in ROWS
        ]
        write_csv(Path("corpus.csv"), [["text", *(f"g_{name}" for name in CLASSES)], *rows])
        cli(*label(model="column:g"))
        return pandas.read_csv("out.csv").filter(like="p_")

    assert probabilities("").equals(probabilities(0))


@pytest.mark.parametrize("ending", ["dta", "sav"])
@pytest.mark.parametrize(
    ("classes", "names"),
    [
        (["-1", "0", "1"], ["minus1", "0", "1"]),
        (["国防", "卫生", "教育"],) * 2,
        (["a b", "a_b", "a-b"], ["a_b_a", "a_b", "a_b_b"]),
    ],
)
def test_each_class_is_in_the_column_of_its_name(cli, ending, classes, names):
    write_csv(
        Path("coded.csv"), [["text", "topic"], *([text, classes[CLASSES.index(topic)]] for text, topic in ROWS[:150])]
    )
    printed = cli(*label(output=f"out.{ending}")).stderr
    copy, _ = getattr(pyreadstat, f"read_{ending}")(f"out.{ending}")
    for at, (its_class, name) in enumerate(zip(classes, names, strict=True)):
        assert copy[f"corrected_{name}"][at::3].mean() > 0.8
        assert (f"'corrected_{its_class}' is corrected_{name}" in printed) == (its_class != name)
    assert "shorten it" in cli.refuses(*label(output=f"out.{ending}"), "--name", "attitude_to_immigration")


@given(st.lists(st.text("aA1-_ é国.", max_size=4).map("corrected_{}".format), unique=True))
def test_no_variable_takes_the_name_of_another_column(headings):
    names = variable_names(headings)
    assert len(set(map(str.lower, names))) == len(headings)
    assert all(name == heading or name not in headings for name, heading in zip(names, headings, strict=True))


def survey_file():
    frame = pandas.DataFrame({"text": TEXTS, "Q1.age": [999.0, 30, 50, 40] * 75, "schooling": [1.0, 2, 3, 8, 9] * 60})
    frame["day"] = 13_000_003_200.0
    pyreadstat.write_sav(
        frame,
        "survey.sav",
        column_labels={"Q1.age": "How old are you?"},
        variable_value_labels={"schooling": {1: "low", 2: "middle", 3: "high", 8: "refused"}},
        missing_ranges={"Q1.age": [999], "schooling": [{"lo": 8, "hi": 9}]},
        variable_format={"day": "EDATE10"},
        variable_measure={"schooling": "ordinal"},
    )
    return "survey.sav"


def assert_comes_back_as_it_was(read, original, copy):
    (before, about), (after, about_copy) = (
        read(name, user_missing=True, disable_datetime_conversion=True) for name in (original, copy)
    )
    assert after[before.columns].to_dict("list") == before.to_dict("list")
    for part in (
        "column_names_to_labels",
        "variable_value_labels",
        "missing_ranges",
        "missing_user_values",
        "variable_measure",
    ):
        assert getattr(about, part).items() <= getattr(about_copy, part).items()
    assert about.original_variable_types.items() - about_copy.original_variable_types.items() <= {
        ("text", about.original_variable_types["text"])
    }


def test_spss_variables_come_back_as_they_were_and_groups_follow_their_codes(cli):
    summary = cli.json(*label(survey_file(), "out.sav"), "--by", "schooling")
    assert list(groups(summary)) == ["low", "middle", "high", "refused", "(none)"]
    assert_comes_back_as_it_was(pyreadstat.read_sav, "survey.sav", "out.sav")
    assert groups(cli.json(*label("survey.sav"), "--by", "Q1.age:100")) == {"0 to 99": 225, "(none)": 75}
    assert pandas.read_csv("out.csv")["Q1.age"].mean() == 40


def test_missing_codes_stay_missing_from_spss_to_stata_and_back(cli):
    cli(*label(survey_file(), "out.dta"))
    copy, about = pyreadstat.read_dta("out.dta")
    assert (copy["Q1_age"].mean(), copy["schooling"].mean(), str(copy["day"][0])[:4]) == (40, 2, "1994")
    assert about.variable_value_labels["schooling"] == {1: "low", 2: "middle", 3: "high", "a": "refused"}
    assert about.column_names_to_labels["Q1_age"] == "How old are you?"
    assert pandas.read_stata("out.dta", convert_categoricals=False)["Q1_age"].mean() == 40
    cli(*label("out.dta", "again.dta"), "--name", "second")
    assert pyreadstat.read_dta("again.dta", user_missing=True)[0]["schooling"][:5].tolist() == [1, 2, 3, "a", "b"]
    cli(*label("out.dta", "again.sav"), "--name", "second")
    copy, about = pyreadstat.read_sav("again.sav")
    assert copy["schooling"].mean() == 2 and "refused" in about.variable_value_labels["schooling"].values()


def test_statas_months_are_grouped_into_years_and_keep_their_format(cli):
    frame = pandas.DataFrame({"text": TEXTS, "month": 492.0 + np.arange(300) % 20})
    pyreadstat.write_dta(frame, "monthly.dta", variable_format={"month": "%tm"})
    assert groups(cli.json(*label("monthly.dta", "out.dta"), "--by", "month:12")) == {"2001": 180, "2002": 120}
    assert_comes_back_as_it_was(pyreadstat.read_dta, "monthly.dta", "out.dta")
    assert next(iter(groups(cli.json(*label("monthly.dta"), "--by", "month:6")))) == "2001m1 to 2001m6"
    with Path("out.csv").open() as file:
        assert list(csv.reader(file))[1][1] == "2001m1"
