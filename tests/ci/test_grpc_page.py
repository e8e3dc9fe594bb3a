import json
import os
import re
import subprocess

from tests.support.tools import ROOT


def test_the_grpcurl_examples_print_what_the_page_says(farm_address, tmp_path):
    page = (ROOT / "docs" / "grpc.md").read_text()
    examples = re.findall(r"```sh\n(.*?)```\n\n```text\n(.*?)```", page, re.DOTALL)
    assert len(examples) == page.count("```sh") > 0
    for script, printed in examples:
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=tmp_path,
            env=os.environ | {"FARM": farm_address},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr, done.stdout) == (0, "", printed)
    assert "kernel void" in (tmp_path / "kernel.cl").read_text()
    assert json.loads((tmp_path / "job.json").read_text())["result"]["timings"]["kernel_ms"] > 0
