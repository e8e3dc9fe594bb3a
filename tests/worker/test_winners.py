import json
import os
from pathlib import Path

import pytest
from platformdirs import user_cache_path

from redfarm_artifacts.tensors import TensorStore
from redfarm_artifacts.winners import WinnerStore
from redfarm_proto.v1.spec_pb2 import Schedule
from redfarm_runner.search import tuned_key
from redfarm_worker.winners import LocalShelf, Winners
from tests.support.farm import job_request, registry_entry

DEVICE, REQUEST, SCHEDULE = registry_entry("a"), job_request(), Schedule(unroll=2, split=1)
KEY = tuned_key(REQUEST.spec, DEVICE)
RECORD = {"version": 1, "key": KEY, "schedule": {"unroll": "2", "split": "1"}}


@pytest.fixture(params=["tuned/v1", "v1/tuned"], ids=["embedded", "farm"])
def path(request, tmp_path):
    return tmp_path / request.param / f"{KEY}.json"


@pytest.fixture
def shelf(path, tmp_path, monkeypatch):
    monkeypatch.setenv("REDFARM_CACHE", str(tmp_path))
    return LocalShelf() if path.parent.name == "v1" else WinnerStore(TensorStore(str(tmp_path)))


def test_a_winner_serves_its_own_computation_and_model_until_it_is_dropped(shelf, path):
    winners = Winners(shelf, DEVICE)
    assert winners.keep(REQUEST, SCHEDULE)
    assert json.loads(path.read_text()).items() >= RECORD.items()
    assert Winners(shelf, registry_entry("twin")).find(job_request(name="other")) == SCHEDULE
    assert Winners(shelf, registry_entry("b", "b")).find(REQUEST) is None
    assert winners.find(job_request(shape=[9])) is None
    for _ in range(2):
        winners.drop(REQUEST)
    assert winners.find(REQUEST) is None


def test_a_damaged_or_later_record_is_no_winner(shelf):
    changes = [{"version": 2}, {"key": "0"}]
    changes += [{"schedule": bad} for bad in ({}, None, 3, [1], {"later": 1}, {"unroll": "x"})]
    texts = [json.dumps(RECORD | change).encode() for change in changes]
    for text in [*texts, b"", b"\xff\0", b"[]", b"{}", b"[" * 100_000, texts[0][:-9]]:
        shelf.write(KEY, text)
        assert Winners(shelf, DEVICE).find(REQUEST) is None, text
    shelf.write(KEY, json.dumps(RECORD).encode())
    assert Winners(shelf, DEVICE).find(REQUEST) == SCHEDULE


def test_a_shelf_that_cannot_be_written_fails_no_job(shelf, path):
    path.parent.parent.mkdir(exist_ok=True)
    path.parent.touch()
    assert not Winners(shelf, DEVICE).keep(REQUEST, SCHEDULE)
    assert Winners(shelf, DEVICE).find(REQUEST) is None


def test_the_suite_does_not_share_the_users_winners():
    folder = LocalShelf()._folder.resolve()
    assert folder.is_relative_to(Path(os.environ["REDFARM_CACHE"]).resolve())
    assert not folder.is_relative_to(user_cache_path("redfarm").resolve())
