"""The report, from its command to its files, on a CPU with NumPy as a real peer."""

import getpass
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.gpu_report import page
from benchmarks.gpu_report.privacy import public
from benchmarks.gpu_report.report import Report
from benchmarks.libraries import Card, find_card
from benchmarks.libraries.arrays import card_at
from benchmarks.processes import HungError, Process
from benchmarks.records import add_part, new_suite
from benchmarks.suite import OPERATORS, SUITE
from redfarm_runner.devices.discovery import locate
from tests.support.tools import ROOT, RUNTIMES

BROKEN = "raise OSError('<b> /home/ada/lib/libtorch.so: cannot open it')"
HANGING = "import os, time; os.symlink(str(os.getpid()), __file__ + '.pid'); time.sleep(600)"


@pytest.fixture
def start(device_ids, tmp_path):
    """Starts a report, where importing PyTorch runs the given code."""
    library, started = locate(device_ids[RUNTIMES[0]]).library, []

    def start(torch, *options):
        (tmp_path / "torch.py").write_text(torch)
        small = [
            "--mib",
            "4",
            "--rounds",
            "2",
            "--cases",
            "1",
            "--rows",
            "softmax-bf16-768,all,i8",
            *options,
        ]
        command = [sys.executable, "-m", "benchmarks.gpu_report", "--out", tmp_path, *small]
        command += ["--peers-python", sys.executable]
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "OCL_ICD_VENDORS": library}
        started.append(subprocess.Popen(command, cwd=ROOT, env=environment))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def files_in(folder):
    [html] = folder.glob("gpu-report-*.html")
    return json.loads(html.with_suffix(".json").read_text()), html.read_text()


def wait_until(condition):
    while not condition():
        time.sleep(0.05)


def runs(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def test_a_report_has_checked_timings_and_says_what_it_lacks(start, tmp_path):
    assert start(BROKEN).wait() == 0
    record, html = files_in(tmp_path)
    assert (record["version"], record["ending"]) == (1, "finished")
    assert record["conformance"]["outcomes"] == {"passed": 1}
    assert record["trials"]
    assert list(record["suite"]["rows"]) == ["all", "i8", "softmax-bf16-768"]
    for key, row in record["suite"]["rows"].items():
        assert list(row["sides"]) == (["default"] if "softmax" in key else ["default", "NumPy"])
        assert {name.split()[1] for name in row["limits"]} == (
            {"copy"} if "softmax" in key else set()
        )
        assert all(side["right"] and min(side["ms"]) > 0 for side in row["sides"].values())
    left_out = {each["what"]: each["why"] for each in record["left_out"]}
    assert left_out["PyTorch"] == left_out["torch.compile"] == "<b> <path>: cannot open it"
    assert "&lt;b&gt; &lt;path&gt;: cannot open it" in html
    for private in ("/home/ada", str(ROOT), str(tmp_path)):
        assert private not in html + json.dumps(record)
    assert "met" not in [line.outcome for line in page.targets(record)]


def test_a_kill_keeps_the_report_and_ends_a_hung_peer(start, tmp_path):
    process, note = start(HANGING), tmp_path / "torch.py.pid"
    wait_until(lambda: note.is_symlink() or process.poll() is not None)
    process.kill()
    wait_until(lambda: not runs(note.readlink()))
    record, html = files_in(tmp_path)
    assert record["ending"] == "running"
    assert record["conformance"]["outcomes"] == {"passed": 1}
    assert "Rows softmax-bf16-768, all, i8" in html


@pytest.mark.parametrize(
    ("number", "ending"), [(signal.SIGTERM, "stopped"), (None, "out of time")], ids=str
)
def test_a_run_ends_when_told_or_at_its_budget(start, tmp_path, number, ending):
    """Meanwhile no device can be found, since importing the driver's bindings hangs."""
    (tmp_path / "pyopencl.py").write_text(HANGING)
    process = start("", "--minutes", "8" if number else "0.1")
    if number:
        wait_until((tmp_path / "pyopencl.py.pid").is_symlink)
        process.send_signal(number)
    assert process.wait() == (128 + number if number else 1)
    record, _ = files_in(tmp_path)
    assert record["ending"] == ending
    assert record["left_out"][0]["what"] == "Qualification, conformance and speed"
    if number:
        wait_until(lambda: not runs(int((tmp_path / "pyopencl.py.pid").readlink().name)))


def test_a_process_that_does_not_answer_is_ended():
    process = Process(sys.executable, "benchmarks.libraries", os.environ)
    os.kill(process.pid, signal.SIGSTOP)
    with pytest.raises(HungError, match=r"no answer in 0\.1 s"):
        process.call("hold", bytes(8 << 20), "u1", patience=0.1)
    wait_until(lambda: not runs(process.pid))


def gpu_record(mib=1024, rounds=31, rows=SUITE + OPERATORS):
    """Made-up samples, for the arithmetic alone."""
    ms = {"default": 1.0, "CuPy": 0.96, "PyTorch": 1.5, "torch.compile": 1.01}
    sides = {name: {"right": True, "ms": [each] * rounds} for name, each in ms.items()}
    suite = {"device": {"type": "gpu"}, "mib": mib, "peers": list(ms)[1:], "reads": {"a": [0.95]}}
    suite["rows"] = {row.key: {"nbytes": mib << 20, "sides": sides} for row in rows}
    for row in filter(lambda row: row.is_whole, rows):
        suite["rows"][row.key]["limits"] = {"slow": [0.9], "fast": [0.75]}
    conformance = {"cases": 2, "outcomes": {"passed": 1, "mismatch": 1}}
    return {"suite": suite, "conformance": conformance, "faults": {}}


def test_the_targets_of_a_gpu():
    assert [line[1:] for line in page.targets(gpu_record())] == [
        ("1 of 2", "none", "missed"),
        ("0 of 41", "none", "met"),
        ("0.960", ">= 0.97", "missed"),
        ("0.950", ">= 0.9", "met"),
        ("1.50", ">= 1.3", "met"),
        ("1.01", ">= 1", "met"),
        ("0.750", ">= 0.9", "missed"),
        ("0.960", ">= 1.2", "missed"),
        ("1.01", ">= 1", "met"),
    ]


@pytest.mark.parametrize(
    "less",
    [{"mib": 512}, {"rounds": 29}, {"rows": SUITE[1:] + OPERATORS[1:]}],
    ids=["mib", "rounds", "rows"],
)
def test_a_smaller_run_meets_no_target_of_speed(less):
    assert {line.outcome for line in page.targets(gpu_record(**less))[3:]} == {"partial run"}


@pytest.mark.parametrize("failing", ["case", "row"])
def test_a_failure_is_shown_and_misses_its_target(device_ids, tmp_path, failing):
    report, device = Report(tmp_path, 60, 0), locate(device_ids[RUNTIMES[0]]).found.device
    report.qualified([], new_suite(device, 4, 1, [], cold=True), ["all"])
    report.plan_cases(9, None)
    assert not report.failed()
    if failing == "case":
        report.add_case({"outcome": "mismatch", "rung": "", "message": "1 < 2", "spec": "kind: or"})
    else:
        report.fault("all", "1 < 2")
    record, html = files_in(tmp_path)
    assert report.failed()
    assert "1 &lt; 2" in html
    assert ("kind: or" in html) == (failing == "case")
    assert page.targets(record)[failing == "row"][1:] == ("1 of 1", "none", "missed")


def test_a_second_pass_does_not_hide_a_wrong_result():
    suite = {"packages": {}, "reads": {}, "rows": {}}
    for right in (False, True):
        row = {"sides": {"default": {"right": right}}, "lost": {}}
        add_part(suite, {"packages": {}, "reads": {}, "rows": {"all": row}})
    assert not suite["rows"]["all"]["sides"]["default"]["right"]


def test_a_peer_gets_the_same_card_or_none():
    twins = [Card("H100", 0x3B, 0), Card("H100", 0xAF, 0)]
    assert find_card(Card("H100", 0xAF, 0), twins) == 1
    assert find_card(Card("gfx942", 0xAF, None), twins) == 1
    assert find_card(Card("A", 0, 2), [card_at("0001:00:00.0"), card_at("0002:00:00.0")]) == 1
    assert find_card(Card("H100", 0xAF, 0), [Card("T4", None, None), Card("H100", None, None)]) == 1
    for cards in ([], twins[:1], [Card("H100", None, None)] * 2):
        with pytest.raises(LookupError):
            find_card(Card("H100", 0xAF, 0), cards)


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("/opt/ada/libc.so.6: not found", "<path>: not found"),
        ("No such file: '/mnt/Ada L/x'", "No such file: <path>"),
        ("g++ -I/srv/ada/include failed (~/ada)", "g++ <path> failed (<path>)"),
        ("in ada/kernel.cl:3", "in <path>:3"),
        (f"{getpass.getuser()}@{socket.gethostname()}", "<name>@<name>"),
        ("x / 2 and x/2 at 3 GB/s", "x / 2 and x/2 at 3 GB/s"),
    ],
)
def test_messages_lose_paths_and_names(said, shown):
    assert public(said) == shown
