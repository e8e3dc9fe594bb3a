import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

import redfarm
from tests.client.helpers import COMMAND, ENDLESS, EXAMPLES, cli, dead_address, one_line, records

ROWS = "kind: add\ndtype: i32\nshape: [2, 2]\naxes: [1]\ninputs:\n  x: {values: [1, 2, 3, 4]}\n"
FROM_FILE = ROWS.replace("values: [1, 2, 3, 4]", "file: NAME")
BAD_FILES = [
    (ROWS.replace("axes", "axis"), "4: unknown field 'axis'; did you mean 'axes'?"),
    (ROWS.replace("add", "maxnumf"), "1: kind 'maxnumf' needs a float type, not i32"),
    (ROWS.replace("[1]", "[1, -1]"), "4: axes [1, -1] repeat axis 1"),
    (ROWS.replace("[1]", "[2]"), "4: axis 2 is out of range for rank 2; use -2 to 1"),
    (ROWS.replace(", 4]", "]"), "6: inputs.x: shape 2x2 takes 4 values, not 3"),
    (ROWS.replace("4]", "1.5]"), "6: inputs.x: 1.5 at [3] does not fit i32"),
    (FROM_FILE.replace("NAME", "absent.npy"), "6: inputs.x.file: there is no file"),
    (FROM_FILE.replace("NAME", "pickled.npy"), "6: inputs.x.file: "),
    (ROWS + '"\\e[2J": 1\n', "7: unknown field '\\x1b[2j'"),
]


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.yaml").write_text(ROWS)
    return tmp_path / "rows.yaml"


def test_the_version_needs_no_heavy_import():
    finished = cli("--version", PYTHONPROFILEIMPORTTIME="1")
    assert finished.stdout == f"redfarm {redfarm.__version__}\n"
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "grpc", "celery", "pyopencl", "ruamel.yaml"}


def test_each_bad_file_gets_one_line_and_nothing_is_queued(rows, farm_address, remote):
    np.save(rows.parent / "pickled.npy", np.array([{}]), allow_pickle=True)
    names = [f"bad {number}.yaml" for number in range(len(BAD_FILES))]
    for name, (content, _) in zip(names, BAD_FILES, strict=True):
        (rows.parent / name).write_text(content)
    before = [info.id for info in remote.jobs()]
    finished = cli(
        "run", "--json", "--server", farm_address, rows, *names, "absent.yaml", cwd=rows.parent
    )
    assert (finished.returncode, finished.stdout) == (2, "")
    *lines, absent = finished.stderr.splitlines()
    for line, name, (_, start) in zip(lines, names, BAD_FILES, strict=True):
        assert line.startswith(f"{name}:{start}")
    assert "pickled objects" in lines[7]
    assert absent == "absent.yaml: cannot read it: No such file or directory"
    assert [info.id for info in remote.jobs()] == before


def test_no_server(rows):
    with dead_address() as address:
        line = one_line(cli("run", "--json", rows, REDFARM_SERVER=address), 3)
    assert line.startswith(f"cannot reach a farm at {address}")
    assert "no farm is named" in one_line(cli("jobs"), 3)


def test_no_such_device(rows, farm_address):
    finished = cli("run", rows, "--device", "abacus", "--server", farm_address)
    assert "no device matches 'abacus'" in one_line(finished, 3)
    assert "no device matches 'abacus'" in one_line(cli("run", rows, "--device", "abacus"), 3)


def test_no_device_at_all(rows, tmp_path):
    no_driver = {"OCL_ICD_VENDORS": str(tmp_path / "absent.so")}
    assert "there is no OpenCL device" in one_line(cli("run", rows, **no_driver), 3)
    finished = cli("doctor", **no_driver)
    assert finished.returncode == 3
    assert "pocl-opencl-icd" in finished.stdout


def test_an_out_folder_that_cannot_be_made_is_bad_input(rows):
    assert "cannot write there" in one_line(cli("run", rows, "--out", rows), 2)


def test_json_has_a_line_for_each_job_in_order(tmp_path, farm_address):
    (tmp_path / "wrong.yaml").write_text(ROWS + "expect: [3, 8]\n")
    files = EXAMPLES / "column_max.yaml", tmp_path / "wrong.yaml", EXAMPLES / "checksum.json"
    finished = cli("run", "--json", *files, REDFARM_SERVER=farm_address)
    assert finished.returncode == 1
    first, _, wrong, checksum = jobs = records(finished.stdout)
    assert [(job["name"], job["status"]) for job in jobs] == [
        ("nan-wins", "succeeded"),
        ("nan-is-ignored", "succeeded"),
        ("wrong", "failed"),
        ("checksum", "succeeded"),
    ]
    assert first["output"] == {"dtype": "f32", "shape": [3], "values": [4, "NaN", -7]}
    assert first["outputs"] == {"output": first["output"]}
    assert (first["verified"], first["plan"]["kind"]) == (True, "maximumf")
    assert first["timings"]["kernel_ms"] > 0
    assert first["device"]["name"]
    assert "kernel" in first["source"]
    assert checksum["output"]["values"] == [1 ^ (2**64 - 1) ^ (2**53 + 1) ^ 6]
    assert wrong.keys() == first.keys()
    assert wrong["error"]["reason"] == "unexpected_result"
    assert finished.stderr.startswith(f"{files[1]}:1: wrong failed: ")


def test_extra_outputs_are_shown_and_printed(rows, farm_address):
    rows.write_text(ROWS.replace("add", "argmax") + "map: x % 4\n")
    [job] = records(cli("run", "--json", rows, "--server", farm_address).stdout)
    assert job["outputs"] == {
        "output": {"dtype": "i64", "shape": [2], "values": [1, 0]},
        "value": {"dtype": "i32", "shape": [2], "values": [2, 3]},
    }
    shown = cli("run", "--no-kernel", rows, "--server", farm_address).stdout
    assert "argmax of x % 4 over axis 1; x is 2x2 i32" in shown
    assert "result     [1 0]  (2 i64)\n  value      [2 3]  (2 i32)" in shown


def test_names_stay_text_on_screen_and_in_paths(tmp_path, farm_address):
    names = ["../up", "[red]a[/b] :smile: \x1b[2J", "Twin", "twin", "twin-2", ".."]
    specs = "".join(
        f"---\nname: {json.dumps(name)}\n{ROWS}acc: {n}\n" for n, name in enumerate(names)
    )
    (tmp_path / "names.yaml").write_text(specs)
    arguments = "run", "names.yaml", "--no-verify", "--out", "out", "--server", farm_address
    finished = cli(*arguments, cwd=tmp_path)
    assert (finished.returncode, finished.stderr) == (0, "")
    listed = cli("jobs", "--server", farm_address).stdout
    for shown in (finished.stdout, listed):
        assert "[red]a[/b] :smile: \\x1b[2J" in shown
        assert "\x1b" not in shown
    assert finished.stdout.count("not verified") == 6
    assert "get_local_id" not in finished.stdout

    folders = ["up", "red_a_b_smile_2J", "Twin", "twin-2", "twin-2-2", "job"]
    assert {path.name for path in tmp_path.iterdir()} == {"names.yaml", "out"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == set(folders)
    for n, folder in enumerate(tmp_path / "out" / name for name in folders):
        assert np.load(folder / "output.npy").tolist() == [3 + n, 7 + n]
        recipe = json.loads((folder / "recipe.json").read_text())
        assert recipe["launches"][0]["kernel"] in (folder / "kernel.cl").read_text()


def test_a_terminal_shows_progress_and_the_highlighted_kernel(rows):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    process = subprocess.Popen(
        [*COMMAND, "run", rows], stdout=theirs, stderr=theirs, env=environment
    )
    os.close(theirs)
    screen = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:  # noqa: PTH123
        while more := terminal.read(1 << 16):
            screen += more
    assert process.wait() == 0
    for part in (b"rows: submitting", b"void\x1b[0m", b"verified", b"[3 7]  (2 i32)", b"GB/s"):
        assert part in screen


def test_jobs_and_cancel(farm_address, remote):
    job = remote.submit(name="endless", **ENDLESS)
    try:
        finished = cli("cancel", "0" * 16, job.id, "--server", farm_address)
        assert (finished.returncode, finished.stdout) == (2, f"{job.id} 'endless' is cancelled\n")
        [listed] = records(cli("jobs", "--json", "--limit=1", "--server", farm_address).stdout)
        assert (listed["id"], listed["status"]) == (job.id, "cancelled")
    finally:
        job.cancel()


def test_devices(farm_address, remote, device_ids):
    listed = records(cli("devices", "--json", "--server", farm_address).stdout)
    assert {device["id"] for device in listed} == {device.id for device in remote.devices()}
    assert device_ids["pocl3"] in cli("devices").stdout


def test_doctor_runs_a_job_on_each_device(farm_address, remote, embedded):
    finished = cli("doctor", "--json", "--server", farm_address)
    assert finished.returncode == 0
    ran = {each["check"] for each in records(finished.stdout) if "verified job" in each["detail"]}
    assert ran == {device.id for device in (*embedded.devices(), *remote.devices())}


def test_without_the_local_extra_the_message_says_how_to_get_it(rows, tmp_path):
    def without_pyopencl(*arguments):
        start = "import sys; sys.modules['pyopencl'] = None; from redfarm.cli import main; "
        start += (
            f"sys.executable = {str(tmp_path / 'python')!r}; main()"  # With no Redis beside it.
        )
        command = [sys.executable, "-c", start, *arguments]
        environment = os.environ | {"PATH": str(tmp_path)}
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    assert 'pip install ".[local]"' in one_line(without_pyopencl("run", rows), 3)
    finished = without_pyopencl("doctor")
    assert finished.returncode == 3
    assert 'pip install ".[local]"' in finished.stdout
    assert "apt install redis-server" in finished.stdout


def test_a_run_numbers_a_whole_operator_s_passes(farm_address):
    shown = cli("run", EXAMPLES / "models/softmax.yaml", "--server", farm_address).stdout
    assert all(f"pass {stage}:" in shown for stage in ("1, thread", "2, thread", "3, store"))
