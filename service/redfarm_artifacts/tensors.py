"""A store of tensors' bytes, each under its SHA-256.

    v1/tensors/<first two digits>/<digest>
    v1/incoming/<random>

Bytes are written under incoming/ and renamed when they are whole, so a tensor is never partial.
"""

import hashlib
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from redfarm_model.errors import FarmError, SpecError
from redfarm_proto.tensors import is_digest


class UnknownTensorError(FarmError):
    def __init__(self, digest: str) -> None:
        super().__init__(f"the farm holds no tensor {digest}; upload it first")


class TensorStore:
    def __init__(self, location: str) -> None:
        """`location` is a folder or an fsspec URL."""
        try:
            if "://" in location:
                self._files, root = url_to_fs(location)
            else:
                self._files, root = LocalFileSystem(), str(Path(location).expanduser().absolute())
            self._root = root
            self._tensors, self._incoming = f"{root}/v1/tensors", f"{root}/v1/incoming"
            self._files.makedirs(self._incoming, exist_ok=True)
        except (OSError, ValueError, ImportError) as error:
            raise FarmError(f"cannot open the artifact store: {error}") from error
        self._is_local = isinstance(self._files, LocalFileSystem)

    def size(self, digest: str) -> int:
        with _known(digest):
            return int(self._files.size(self._path(digest)))

    def open(self, digest: str) -> BinaryIO:
        with _known(digest):
            file: BinaryIO = self._files.open(self._path(digest), "rb")
        return file

    def receive(self, digest: str, size: int) -> "Upload":
        self._path(digest)
        return Upload(self, digest, size)

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """A local folder for one job; beside the tensors if they are local, so moves are free.

        Few jobs write there, so whoever does must first make it.
        """
        if not self._is_local:
            with tempfile.TemporaryDirectory(prefix="redfarm-") as private:
                yield Path(private)
            return
        folder = Path(self._temporary())
        try:
            yield folder
        finally:
            if folder.exists():
                shutil.rmtree(folder)

    def fetch(self, digest: str, workspace: Path) -> Path:
        """A local file of the tensor's bytes, for reading only."""
        self.size(digest)
        if self._is_local:
            return Path(self._path(digest))
        copy = workspace / f"{digest}.input"
        self._files.get_file(self._path(digest), str(copy))
        return copy

    def adopt(self, digest: str, workspace: Path) -> None:
        """Takes in the file that a runner has written to `workspace` under its digest."""
        self._path(digest)
        if self._is_local:
            self._publish(str(workspace / digest), digest)
            return
        temporary = self._temporary()
        try:
            self._files.put_file(str(workspace / digest), temporary)
            self._publish(temporary, digest)
        finally:
            self._remove(temporary)

    def remove_leftovers(self, older_than_seconds: float) -> None:
        """Removes what killed processes have left under incoming/."""
        for path in self._files.ls(self._incoming, detail=False):
            with suppress(FileNotFoundError):
                if time.time() - self._files.modified(path).timestamp() > older_than_seconds:
                    for inner in reversed(self._files.find(path, withdirs=True)):
                        remove = self._files.rmdir if self._files.isdir(inner) else self._remove
                        remove(inner)

    def _path(self, digest: str) -> str:
        if not is_digest(digest):
            raise SpecError(f"{digest[:100]!r} is not a SHA-256 in lower-case hex", "digest")
        return f"{self._tensors}/{digest[:2]}/{digest}"

    def _temporary(self) -> str:
        return f"{self._incoming}/{secrets.token_hex(16)}"

    def _publish(self, temporary: str, digest: str) -> None:
        path = self._path(digest)
        self._files.makedirs(path.rpartition("/")[0], exist_ok=True)
        self._files.mv(temporary, path)

    def _remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._files.rm_file(path)


class Upload:
    """A tensor on its way in. Always `close` it: that leaves nothing unless `commit` succeeded."""

    def __init__(self, store: TensorStore, digest: str, size: int) -> None:
        self._store, self._digest, self._size = store, digest, size
        self._hash = hashlib.sha256()
        self._received = 0
        self._temporary = store._temporary()
        self._file = store._files.open(self._temporary, "wb")

    def write(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > self._size:
            raise SpecError(f"the upload runs past its {self._size:,} bytes", "size_bytes")
        self._hash.update(data)
        self._file.write(data)

    def commit(self) -> None:
        if self._received != self._size:
            raise SpecError(
                f"the upload ended after {self._received:,} of {self._size:,} bytes", "size_bytes"
            )
        if (found := self._hash.hexdigest()) != self._digest:
            raise SpecError(f"the bytes have the digest {found}, not {self._digest}", "digest")
        self._file.close()
        self._store._publish(self._temporary, self._digest)

    def close(self) -> None:
        with suppress(OSError):  # On a full disk, closing fails too.
            self._file.close()
        self._store._remove(self._temporary)


@contextmanager
def _known(digest: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UnknownTensorError(digest) from None
