"""Commands, rows and checks that the tests of several packages use."""

import csv
import json
import random
import zlib
from pathlib import Path

import numpy as np
import openpyxl
import torch
import transformers
from safetensors.torch import load_file, save_file

from bench.models.loading import load_encoder
from bench.models.resolve import resolve_model
from tests import made
from tests.made import WORDS, survey_rows, write_csv

CORPUS = [["Note", "text", "n"], *(["-", row[1], f"00{row[0]}"] for row in survey_rows(80, seed=1)[1:])]


COLUMNS = ["--text-column", "text", "--label-column", "label"]


def labelling(corpus="corpus.csv", coded="survey.csv"):
    return [
        "label",
        "--model",
        "baseline:tfidf",
        "--data",
        coded,
        *COLUMNS,
        "--unlabelled",
        corpus,
        "--output",
        "out.csv",
    ]


def read(name="out.csv"):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def noisy_rows(count, seed):
    """One row in five is rare, and its words only hint at that."""
    rng = random.Random(seed)
    labels = rng.choices(["common", "rare"], [4, 1], k=count)
    return [[" ".join(rng.choices(WORDS[:40] if name == "common" else WORDS[8:44], k=8)), name] for name in labels]


WORDS_ONLY = ["run", "--model", "baseline:tfidf", "--protocol", "classic", "--train-sizes", "50"]


def data(rows, name="rows.csv"):
    return "--data", write_csv(Path(name), rows), *COLUMNS


CLASSES = ("left", "right", "centre", "green")


CODEBOOK = {name: " ".join(WORDS[10 * at : 10 * at + 10]) for at, name in enumerate(CLASSES)}


def hard_rows(count, seed=0):
    """Three of a text's ten words tell its class, and an earlier guess is right seven times in ten."""
    rng, rows = random.Random(seed), [["text", "label", "guess"]]
    for at in range(count):
        name = CLASSES[at % 4]
        words = rng.choices(CODEBOOK[name].split(), k=3) + rng.choices(WORDS, k=7)
        rows.append([" ".join(words), name, name.upper() if rng.random() < 0.6 else rng.choice(CLASSES)])
    return rows


def sheet_with(rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save("corpus.xlsx")
    return "corpus.xlsx"


def check(name, *more):
    return "data", "check", "--data", name, "--text-column", "text", "--label-column", "label", *more


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(path)


SOURCE_TEXTS = ["w1 w2 the shop", "w7", "we came to w30 and w31 in two days"]


def pair(folder):
    return transformers.AutoModel.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)


def counting(texts):
    return np.array([[text.split().count(word) for word in made.WORDS] for text in texts], dtype=float)


def noise(texts):
    return np.array([np.random.default_rng(zlib.crc32(text.encode())).normal(size=len(made.WORDS)) for text in texts])


TEXTS = ["w1 w2 w3", "w4", "strange w5 </s> w6 w7 w8 w9 the a", "w9 " * 30]


CPU = torch.device("cpu")


def load(folder):
    return load_encoder(resolve_model(str(folder)), CPU, torch.float32)


def by_hand(network, texts, adds_tokens=True):
    """Each text alone, with no padding, mask or tokenizer."""
    encoder = network.get_encoder() if hasattr(network, "decoder") else network.base_model
    vectors = []
    for text in texts:
        ids = [made.VOCABULARY.index(word) if word in made.VOCABULARY else 3 for word in text.split()]
        with torch.no_grad():
            states = encoder(
                torch.tensor([[0, *ids, 2] if adds_tokens else ids]), output_hidden_states=True
            ).hidden_states
        vectors.append([(state[0, 1:-1] if adds_tokens else state[0]).mean(0).numpy() for state in states])
    return list(zip(*vectors, strict=True))


def assert_same(found, expected, tolerance=2e-5):
    assert len(found) == len(expected)
    for layer, truth in zip(found, expected, strict=True):
        np.testing.assert_allclose(layer, truth, atol=tolerance)


def change_weights(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors", {"format": "pt"})


def change_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


class RunsCode:
    def __reduce__(self):
        return Path.touch, (Path("ran").resolve(),)


def as_bin(folder, weights):
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin")


def with_code(folder):
    (folder / "custom.py").write_text(
        "open('ran', 'w')\nfrom transformers import BertConfig, BertModel\n"
        "class Config(BertConfig):\n    model_type = 'custom'\nclass Model(BertModel):\n    config_class = Config\n"
    )
    change_config(folder, model_type="custom", auto_map={"AutoConfig": "custom.Config", "AutoModel": "custom.Model"})


BROKEN = {
    "encoder.layer.1.output.dense.bias": lambda at: change_weights(
        at, lambda all: {k: v for k, v in all.items() if "1.output.dense.b" not in k}
    ),
    "lacks weights": lambda at: change_config(at, intermediate_size=50),
    "not finite": lambda at: change_weights(at, lambda all: {k: v * np.inf for k, v in all.items()}),
    "--tokenizer": lambda at: [file.unlink() for file in at.glob("tokenizer*")],
    "but the model has": lambda at: made.network(vocab_size=20).save_pretrained(at),
    "no PyTorch weights": lambda at: (at / "model.safetensors").unlink(),
    "no config.json": lambda at: (at / "config.json").unlink(),
    "files are whole": lambda at: (at / "model.safetensors").write_bytes(b"half"),
    "more than weights": lambda at: as_bin(at, {"weight": RunsCode()}),
    "--trust-remote-code": with_code,
    "padded|pads tokens": lambda at: made.network(
        "funnel", "FunnelModel", d_model=32, n_head=2, d_head=16, d_inner=48, block_sizes=[1, 1]
    ).save_pretrained(at),
    "when it is padded": lambda at: made.network(
        "fnet", hidden_size=32, num_hidden_layers=1, intermediate_size=48
    ).save_pretrained(at),
}
