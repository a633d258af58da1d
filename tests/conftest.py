import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from bench.cli.main import main
from tests import made

pytest_plugins = ["tests.chat_models", "tests.masked_models", "tests.simulated_site"]

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

REAL_DATA = os.environ.get("BENCH_DATA_DIR") and Path(os.environ["BENCH_DATA_DIR"]).resolve()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own cache and working folder, and can reach loopback servers only."""
    import socket

    from bench.tasks import files as download

    look_up = socket.getaddrinfo

    def loopback_only(host, *rest, **options):
        if host not in ("127.0.0.1", "localhost") and not os.environ.get("BENCH_TEST_ONLINE"):
            raise socket.gaierror("tests run offline")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setattr(download, "_unreachable_since", {})
    monkeypatch.setattr(download, "RETRY", download.RETRY.new(backoff_factor=0))
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("BENCH_DATA_DIR", "BENCH_ACCEPT_TERMS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def plain_kernel(request, monkeypatch):
    """Timing the kernels takes longer than a tiny run, and tests must not depend on what it finds."""
    from bench.models import frozen

    monkeypatch.setattr(frozen, "measure_kernels", lambda _, precision: {"plain": 1e11} if precision == "fp32" else {})


@pytest.fixture
def real_data(monkeypatch):
    if not REAL_DATA:
        made.unavailable("set BENCH_DATA_DIR to a folder of the real data (docs/tasks.md)")
    monkeypatch.setenv("BENCH_DATA_DIR", str(REAL_DATA))
    return REAL_DATA


@pytest.fixture
def hub(monkeypatch):
    if not os.environ.get("BENCH_TEST_HUB"):
        made.unavailable("set BENCH_TEST_HUB=1 to test with models from the Hugging Face Hub")
    monkeypatch.setenv("BENCH_TEST_ONLINE", "1")


@pytest.fixture
def library():
    def load(name):
        try:
            return __import__(name)
        except ImportError:
            made.unavailable('install the `sources` extra: pip install ".[sources]"')

    return load


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return made.model_folder(tmp_path_factory.mktemp("models") / "tiny-bert")


@pytest.fixture
def survey(tmp_path):
    """Options that name a small, learnable table."""
    made.write_csv(tmp_path / "survey.csv", made.survey_rows(150))
    return ["--data", "survey.csv", "--text-column", "text", "--label-column", "label"]


class Bench:
    def __call__(self, *arguments, code=0):
        done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code in (code if isinstance(code, tuple) else [code]), done.output
        return done

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def refuses(self, *arguments):
        return self(*arguments, code=2).stderr


@pytest.fixture
def cli():
    return Bench()
