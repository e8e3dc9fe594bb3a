import json
import os
import subprocess
import sys

import pytest

from redfarm_model.errors import SpecError
from redfarm_store.logs import configure_logs

EVENTS = """
import logging
from redfarm_store.logs import configure_logs

configure_logs("cpu:0@bench")
log = logging.getLogger("redfarm_worker.attempt")
log.info("job failed", extra={"job": "ab12", "attempt": 2, "error": 'one\\njob="two"'})
logging.getLogger("celery").info("chatter")
logging.getLogger("celery").error("no rediss://me:hunter2@db:1/0\\nnor unix:///s?password=hunter2")
"""


def lines(log_format):
    env = os.environ | {"REDFARM_LOG_FORMAT": log_format}
    ran = subprocess.run([sys.executable, "-c", EVENTS], env=env, capture_output=True, text=True)
    assert "hunter2" not in ran.stderr
    return ran.stderr.splitlines()


def test_text_has_one_line_an_event_whatever_its_fields_hold():
    assert [line.split(" ", 1)[1] for line in lines("")] == [
        r'info cpu:0@bench: job failed job=ab12 attempt=2 error="one\njob=\"two\""',
        r'error cpu:0@bench: "no rediss://***@db:1/0\nnor unix:///s?password=***"',
    ]


def test_json_keeps_the_fields():
    ours, theirs = map(json.loads, lines("JSON"))
    assert ours.pop("time").endswith("+00:00")
    assert ours == {
        **{"level": "info", "part": "cpu:0@bench", "message": "job failed"},
        **{"job": "ab12", "attempt": 2, "error": 'one\njob="two"'},
    }
    assert theirs["level"] == "error"


def test_an_unknown_format_is_named(monkeypatch):
    monkeypatch.setenv("REDFARM_LOG_FORMAT", "xml")
    with pytest.raises(SpecError, match="text or json, not 'xml'"):
        configure_logs("test")
