"""Tiny models, made-up tables and loopback servers for the tests."""

import csv
import os
import random
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
QUICK = {"data": "survey.csv", "text_column": "text", "label_column": "label", "seeds": [0, 1], "train_sizes": [50]}
"""Arguments of `bench.run` for a short run on the `survey` fixture's file."""
OFFLINE_CHROMIUM = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
WORDS = [f"w{number}" for number in range(60)]
COMMON = "the a and to we of on but this my in not days two came shop so many you ! . ,".split()  # noqa: SIM905
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
VOCABULARY = SPECIAL + WORDS + COMMON

_BERT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
_POSITIONS = {"max_position_embeddings": 64}
LLAMA_LIKE = ("llama", "mistral", "qwen2", "qwen3", "smollm3")
DECODERS = ("gpt2", *LLAMA_LIKE)
ARCHITECTURES = {
    "bert": _BERT | _POSITIONS,
    "roberta": _BERT | _POSITIONS,
    "xlm-roberta": _BERT | _POSITIONS,
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 48} | _POSITIONS,
    "albert": _BERT | _POSITIONS | {"embedding_size": 16},
    "electra": _BERT | _POSITIONS | {"embedding_size": 16},
    "modernbert": _BERT | _POSITIONS | {"cls_token_id": 0, "sep_token_id": 2, "local_attention": 8},
    "deberta": _BERT | _POSITIONS | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "deberta-v2": _BERT
    | _POSITIONS
    | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_buckets": 16},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 64},
    "llama": _BERT | _POSITIONS,
    "t5": {"d_model": 32, "d_kv": 16, "d_ff": 48, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 1},
    "bart": {
        "d_model": 32,
        "encoder_layers": 2,
        "decoder_layers": 1,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 2,
        "encoder_ffn_dim": 48,
        "decoder_ffn_dim": 48,
        **_POSITIONS,
    },
}
DEBERTA_V3 = {"share_att_key": True, "norm_rel_ebd": "layer_norm", "position_biased_input": False}
"""What makes a "deberta-v2" the flagship's kind."""


def unavailable(reason):
    """Users see a skip; the project's own CI must run everything."""
    (pytest.fail if os.environ.get("BENCH_TEST_EVERYTHING") else pytest.skip)(reason)


def tokenizer(bare=False):
    """A bare one is a decoder's: it adds no tokens, has no pad token and would pad on the left."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    core = Tokenizer(models.WordLevel({word: at for at, word in enumerate(VOCABULARY)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    if bare:
        return PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>", unk_token="<unk>", padding_side="left")
    core.post_processor = processors.TemplateProcessing("<s> $A </s>", "<s> $A </s> $B </s>", [("<s>", 0), ("</s>", 2)])
    names = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), SPECIAL, strict=True))
    return PreTrainedTokenizerFast(tokenizer_object=core, **names)


def network(kind="bert", auto="AutoModel", seed=0, **changes):
    import torch
    import transformers

    ids = {
        "vocab_size": len(VOCABULARY),
        "pad_token_id": None if kind in DECODERS else 1,
        "bos_token_id": 0,
        "eos_token_id": 2,
    }
    config = transformers.AutoConfig.for_model(
        kind, **ids | ARCHITECTURES.get("llama" if kind in LLAMA_LIKE else kind, {}) | changes
    )
    torch.manual_seed(seed)
    maker = getattr(transformers, auto)
    return (maker.from_config(config) if auto.startswith("Auto") else maker(config)).eval()


def model_folder(path, kind="bert", **options):
    network(kind, **options).save_pretrained(path)
    tokenizer(bare=kind in DECODERS).save_pretrained(path)
    return path


def survey_rows(count, classes=("left", "right"), seed=0):
    """A header and rows in which each class prefers its own ten words."""
    rng, rows = random.Random(seed), [["id", "text", "label", "author"]]
    for number in range(count):
        kind = number % len(classes)
        words = rng.choices(WORDS[10 * kind : 10 * kind + 10], k=6) + rng.choices(WORDS, k=rng.randint(1, 8))
        rows.append([number, " ".join(rng.sample(words, len(words))), classes[kind], f"author{number % 30}"])
    return rows


def write_csv(path, rows, encoding="utf-8", **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return path


@contextmanager
def serving(answer):
    """A loopback server. `answer(method, path, body)` gives a status, a body and perhaps headers."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, *headers = answer(self.command, self.path, sent)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | dict(*headers)).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_POST = do_PATCH = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def one(records, **wanted):
    (found,) = [record for record in records if all(record[key] == value for key, value in wanted.items())]
    return found


def without_intervals(records):
    """As the releases before them gave records."""
    return [{key: value for key, value in record.items() if key not in ("low", "high")} for record in records]
