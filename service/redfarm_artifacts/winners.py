"""The records of tuned schedules, each under the digest of what it was tuned for.

v1/tuned/<digest>.json
"""

from contextlib import suppress

from redfarm_artifacts.tensors import TensorStore


class WinnerStore:
    """Beside the tensors, and like them written under incoming/ and then renamed."""

    def __init__(self, tensors: TensorStore) -> None:
        self._tensors, self._files = tensors, tensors._files
        self._folder = f"{tensors._root}/v1/tuned"

    def read(self, key: str) -> bytes:
        return bytes(self._files.cat_file(self._path(key)))

    def write(self, key: str, record: bytes) -> None:
        temporary = self._tensors._temporary()
        try:
            self._files.pipe_file(temporary, record)
            self._files.makedirs(self._folder, exist_ok=True)
            self._files.mv(temporary, self._path(key))
        finally:
            self._tensors._remove(temporary)

    def remove(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self._files.rm_file(self._path(key))

    def _path(self, key: str) -> str:
        return f"{self._folder}/{key}.json"
