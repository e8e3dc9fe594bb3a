"""What `run --out` writes: one folder for each job."""

import json
import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from redfarm.results import Result
from redfarm_model.dtypes import DType
from redfarm_model.errors import SpecError
from redfarm_model.reduction import OUTPUT
from redfarm_proto.arrays import dtype_of

_SOURCE = "kernel.cl"
_RECIPE = "recipe.json"


def job_folders(out: Path, names: Iterable[str]) -> list[Path]:
    """A different folder for each job, even where file names ignore letter case."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise SpecError(f"--out {out}: cannot write there: {error.strerror}", "out") from None
    folders = []
    uses: Counter[str] = Counter()
    for stem in map(_safe_name, names):
        name = stem
        while uses[name.casefold()]:
            uses[stem.casefold()] += 1
            name = f"{stem}-{uses[stem.casefold()]}"
        uses[name.casefold()] = 1
        folders.append(out / name)
    return folders


def save(result: Result | None, folder: Path) -> None:
    """Writes as much as the job made, in place of what an earlier run left."""
    try:
        for name in (_SOURCE, _RECIPE, f"{OUTPUT}.npy"):
            (folder / name).unlink(missing_ok=True)
        if not result or not result.source:
            return
        folder.mkdir(exist_ok=True)
        (folder / _SOURCE).write_text(result.source, encoding="utf-8")
        (folder / _RECIPE).write_text(json.dumps(result.recipe, indent=2) + "\n")
        for name, array in result.outputs.items():
            # .npy has no name for bf16, and f32 holds all of its values.
            plain = array.astype(np.float32) if dtype_of(array.dtype) is DType.BF16 else array
            np.save(folder / f"{_safe_name(name)}.npy", plain, allow_pickle=False)
    except OSError as error:
        raise SpecError(f"cannot write to {folder}: {error.strerror}", "out") from None


def _safe_name(name: str) -> str:
    # 60 characters of 4 bytes each leave room for a number within a file name's 255 bytes.
    return re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFC", name))[:60].strip("._-") or "job"
