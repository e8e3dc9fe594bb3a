"""Reads a repository with git's plumbing, which changes neither the working tree nor the index."""

import os
import posixpath
import subprocess
from pathlib import Path
from typing import IO

from redfarm_model.errors import SpecError

_LINK = "120000"
_MOST_LINKS = 40


class GitError(SpecError):
    pass


def _git(folder: Path, *arguments: str, into: IO[bytes] | None = None) -> str:
    try:
        finished = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=into or subprocess.PIPE,
            stderr=subprocess.PIPE,
            check=False,
        )
    except OSError as error:
        raise GitError(f"cannot run git: {error.strerror}") from None
    if finished.returncode:
        said = " ".join(finished.stderr.decode(errors="replace").split())
        raise GitError(f"git {arguments[0]}: {said or f'status {finished.returncode}'}")
    return os.fsdecode(finished.stdout or b"").removesuffix("\n")


def root_of(path: Path) -> Path:
    folder = next(each for each in (path, *path.absolute().parents) if each.is_dir())
    if "GIT_DIR" in os.environ:  # As in a hook. Git then takes any folder for the top.
        folder = Path()
    return Path(_git(folder, "rev-parse", "--show-toplevel")).resolve()


def ignored_under(folder: Path) -> set[Path]:
    """Resolved. Nothing, outside a repository or in a folder that is itself ignored."""
    options = "--others", "--ignored", "--exclude-standard", "--directory"
    try:
        root, inside = root_of(folder), folder.resolve()
        names = _git(root, "--literal-pathspecs", "ls-files", "-z", *options, "--", str(inside))
    except GitError:
        return set()
    ignored = {root / name for name in names.split("\0") if name}
    return {path for path in ignored if not inside.is_relative_to(path)}


class Commit:
    def __init__(self, root: Path, ref: str) -> None:
        self.root = root
        self.id = _commit_id(root, ref)
        self.files: dict[str, tuple[str, str]] = {}
        """The mode and the blob, by path from the root."""
        for entry in _git(root, "ls-tree", "-r", "-z", "--full-tree", self.id).split("\0"):
            details, _, name = entry.partition("\t")
            if " blob " in details:
                mode, _, blob = details.split()
                self.files[name] = mode, blob

    def copy(self, name: str, to: Path) -> bool:
        """As a checkout would write it, so with Git LFS's data. False if there is no such file."""
        if (found := self._through_links(name)) not in self.files:
            return False
        with to.open("wb") as file:
            blob = self.files[found][1]
            _git(self.root, "cat-file", "--filters", f"--path={found}", blob, into=file)
        return True

    def _through_links(self, name: str) -> str:
        for _ in range(_MOST_LINKS):
            parts = name.split("/")
            for count in range(1, len(parts) + 1):
                mode, blob = self.files.get("/".join(parts[:count]), ("", ""))
                if mode == _LINK:
                    target = _git(self.root, "cat-file", "blob", blob)
                    joined = posixpath.join("", *parts[: count - 1], target, *parts[count:])
                    name = posixpath.normpath(joined)
                    break
            else:
                return name
        return ""


def _commit_id(root: Path, ref: str) -> str:
    verify = "rev-parse", "--verify", "--quiet", "--end-of-options"
    try:
        # In two steps, since a suffix would become part of a ref such as ':/fix the layout'.
        found = _git(root, *verify, ref)
        if not found.startswith("^"):
            return _git(root, *verify, found + "^{commit}")
    except GitError:
        pass
    if _git(root, "rev-parse", "--is-shallow-repository") == "true":
        raise GitError(
            f"--base {ref!r} is not in this shallow clone; run: git fetch --unshallow origin "
            "'+refs/heads/*:refs/remotes/origin/*', or set 'fetch-depth: 0' on actions/checkout, "
            "or 'GIT_DEPTH: 0' on GitLab"
        )
    raise GitError(
        f"--base {ref!r} names no commit in {root}; give a branch, tag or commit, such as "
        "origin/main, and 'git fetch' it first"
    )
