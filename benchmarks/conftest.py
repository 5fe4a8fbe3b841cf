import dataclasses
import json
import tempfile
from pathlib import Path

import pytest

from benchmarks.contenders import ROOT
from benchmarks.corpus import default_data, jpegs_in, lay_out
from benchmarks.race import FULL, QUICK
from benchmarks.report import Report

REPORT = pytest.StashKey[Report]()


def pytest_addoption(parser):
    add = parser.getgroup("fastloader benchmark").addoption
    add("--data", type=Path, default=default_data(), help="a folder with JPEGs, at any depth")
    add("--quick", action="store_true", help="a smoke test: short turns, and no target is enforced")
    add("--rounds", type=int, help=f"turns of each contender (default {FULL.rounds})")
    add("--seconds", type=float, help=f"timed length of a turn (default {FULL.seconds})")
    add("--json", type=Path, default=ROOT / "build/benchmark.json", help="where the figures go")


@pytest.fixture(scope="session")
def effort(pytestconfig):
    option = pytestconfig.option
    chosen = {
        name: getattr(option, name) for name in ("rounds", "seconds") if getattr(option, name)
    }
    return dataclasses.replace(QUICK if option.quick else FULL, **chosen)


@pytest.fixture(scope="session")
def report(pytestconfig, effort):
    data = str(pytestconfig.option.data)
    pytestconfig.stash[REPORT] = Report(data=data, effort=dataclasses.asdict(effort))
    return pytestconfig.stash[REPORT]


@pytest.fixture(scope="session")
def originals(pytestconfig):
    folder = pytestconfig.option.data
    return jpegs_in(folder) or pytest.fail(f"no JPEGs in {folder}: pass --data", pytrace=False)


@pytest.fixture(scope="session")
def corpus(originals, effort, report):
    # Not pytest's temporary folder, which would keep gigabytes from earlier runs.
    with tempfile.TemporaryDirectory(prefix="fastloader-bench-") as scratch:
        corpus = lay_out(originals, Path(scratch), effort.files, distinct=True)
        report.setting["files"] = (
            f"{corpus.files} copies of {corpus.originals} JPEGs, "
            f"{corpus.distinct_bytes / corpus.files / 1e3:.0f} kB each"
        )
        yield corpus


def pytest_sessionfinish(session):
    option = session.config.option
    if report := session.config.stash.get(REPORT, None):
        option.json.parent.mkdir(parents=True, exist_ok=True)
        option.json.write_text(json.dumps(report.as_json(), indent=1) + "\n")
        if report.missed() and not option.quick:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    if report := config.stash.get(REPORT, None):
        quick = ", QUICK: too short to quote" if config.option.quick else ""
        terminalreporter.section(f"fastloader benchmark{quick}")
        for line in report.lines():
            terminalreporter.line(line)
        terminalreporter.line(f"\n{len(report.missed())} missed. Figures: {config.option.json}")
