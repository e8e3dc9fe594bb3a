"""A user's repository, with a remote beside it."""

import os
import subprocess

from tests.support.tools import ROOT

HOOKS = ROOT / "clients" / "ci"
# Spaces and an accent, and shell code that would leave a file behind.
SPECS = "mes spécs $(touch ran)"
RIGHT = "kind: add\ndtype: i32\nshape: [2, 3]\naxes: 1\ninputs: {x: {generate: ones}}\nexpect: 3\n"
WRONG = RIGHT.replace("expect: 3", "expect: 4")


class Project:
    def __init__(self, folder, variables):
        self.folder, self.variables = folder, variables

    @classmethod
    def create(cls, parent):
        variables = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
        variables |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        for role in ("AUTHOR", "COMMITTER"):
            variables |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.org"}
        project = cls(parent / "work", variables)
        project.folder.mkdir()
        project.git("init", "--bare", "--initial-branch=main", "../remote")
        project.git("init", "--initial-branch=main")
        project.git("remote", "add", "origin", (parent / "remote").as_uri())
        return project

    def run(self, *command, **variables):
        """Its stdout has stderr too."""
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.variables | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def git(self, *arguments):
        done = self.run("git", *arguments)
        assert done.returncode == 0, done.stdout
        return done.stdout.strip()

    def write(self, text, name=f"{SPECS}/sum.yaml"):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)

    def commit(self, text, name=f"{SPECS}/sum.yaml"):
        self.write(text, name)
        self.git("add", "--all")
        self.git("commit", "--no-verify", "--message", "Change a file")
        return self.git("rev-parse", "HEAD")

    def shallow_clone(self, commit, name="runner"):
        """As a CI runner makes it: one commit, and no branch."""
        clone = Project(self.folder.with_name(name), self.variables)
        clone.folder.mkdir()
        clone.git("init")
        clone.git("remote", "add", "origin", self.git("remote", "get-url", "origin"))
        clone.git("fetch", "--depth=1", "origin", commit)
        clone.git("checkout", "--detach", commit)
        return clone
