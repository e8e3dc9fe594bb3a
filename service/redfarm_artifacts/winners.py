"""The records of tuned schedules, each under the digest of what it was tuned for.

v1/tuned/<digest>.json
"""

from redfarm_artifacts.tensors import TensorStore


class WinnerStore:
    """Beside the tensors, and shared by all owners."""

    def __init__(self, tensors: TensorStore) -> None:
        self._files = tensors.files

    def read(self, key: str) -> bytes:
        return self._files.read(_name(key))

    def write(self, key: str, record: bytes) -> None:
        self._files.write(_name(key), record)

    def remove(self, key: str) -> None:
        self._files.remove(_name(key))


def _name(key: str) -> str:
    return f"tuned/{key}.json"
