import os
import shutil
from contextlib import closing

import pytest

from redfarm_artifacts.tensors import TensorStore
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


def test_what_cannot_fit_the_disk_is_refused_before_a_byte_is_written(tmp_path):
    with pytest.raises(OSError, match="No space left"):
        TensorStore(str(tmp_path)).receive(DIGEST, shutil.disk_usage(tmp_path).total + 1)
    assert files_in(tmp_path) == []


def test_the_layout_is_version_1(tmp_path):
    for location in (str(tmp_path), f"file://{tmp_path}"):
        upload(TensorStore(location), DATA)
    upload(TensorStore(str(tmp_path)).of("ada"), DATA)
    assert set(files_in(tmp_path)) == {
        f"v1/tensors/{o}{DIGEST[:2]}/{DIGEST}" for o in ("", "@ada/")
    }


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
