import os
from contextlib import closing

import pytest

from redfarm_artifacts.tensors import TensorStore, UnknownTensorError
from redfarm_model.errors import FarmError, SpecError
from redfarm_proto.tensors import digest_of

DATA = bytes(range(256)) * 4
DIGEST = digest_of(DATA)


def upload(store, data, digest=DIGEST):
    with closing(store.receive(digest, len(DATA))) as incoming:
        incoming.write(data[:100])
        incoming.write(data[100:])
        incoming.commit()


def files_in(folder):
    return [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]


@pytest.fixture(params=["folder", "url"])
def store(request, tmp_path):
    folder = tmp_path / "é [x]*"
    return TensorStore(str(folder) if request.param == "folder" else f"file://{tmp_path}")


def test_a_tensor_appears_only_when_it_is_whole(store):
    with closing(store.receive(DIGEST, len(DATA))) as incoming:
        incoming.write(DATA)
        with pytest.raises(UnknownTensorError):
            store.size(DIGEST)
        incoming.commit()
    assert (store.size(DIGEST), store.read(DIGEST, 0, 9999)) == (len(DATA), DATA)


def test_a_workers_output_can_be_fetched_as_an_input(store):
    with store.workspace() as workspace:
        workspace.mkdir(exist_ok=True)
        (workspace / DIGEST).write_bytes(DATA)
        store.adopt(DIGEST, workspace)
    assert not workspace.exists()
    with store.workspace() as workspace:
        assert store.fetch(DIGEST, workspace).read_bytes() == DATA


def test_the_layout_is_version_1(tmp_path):
    for _ in range(2):
        upload(TensorStore(str(tmp_path)), DATA)
    assert files_in(tmp_path) == [f"v1/tensors/{DIGEST[:2]}/{DIGEST}"]


@pytest.mark.parametrize(
    ("data", "message"),
    [(DATA[:-1], "ended after"), (DATA + b"x", "runs past"), (DATA[::-1], "have the digest")],
    ids=["short", "long", "other"],
)
def test_wrong_bytes_leave_nothing(tmp_path, data, message):
    with pytest.raises(SpecError, match=message):
        upload(TensorStore(str(tmp_path)), data)
    assert files_in(tmp_path) == []


@pytest.mark.parametrize("digest", ["", "../x", DIGEST.upper(), DIGEST + "\n"])
def test_only_a_digest_becomes_a_path(tmp_path, digest):
    store = TensorStore(str(tmp_path / "store"))
    for use in (
        store.size,
        lambda name: store.read(name, 0, 1),
        lambda name: upload(store, DATA, name),
    ):
        with pytest.raises(SpecError, match="not a SHA-256"):
            use(digest)
    assert files_in(tmp_path) == []


def test_only_old_leftovers_are_removed(tmp_path):
    store, incoming = TensorStore(str(tmp_path)), tmp_path / "v1" / "incoming"
    (incoming / "workspace").mkdir()
    for name in ("old", "fresh", "workspace/output"):
        (incoming / name).touch()
    for name in ("old", "workspace"):
        os.utime(incoming / name, (0, 0))
    store.remove_leftovers(3600)
    assert [path.name for path in incoming.iterdir()] == ["fresh"]


def test_a_file_is_no_store(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FarmError, match="cannot open the artifact store"):
        TensorStore(str(tmp_path / "file"))
