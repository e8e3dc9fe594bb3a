import os
import re
import shlex
import shutil

import pytest
from ruamel.yaml import YAML

from tests.ci.projects import HOOKS, RIGHT, SPECS, WRONG, Project
from tests.client.helpers import dead_address
from tests.support.tools import ROOT


@pytest.fixture
def hooked(project, tmp_path):
    """Its first commit is on the remote."""
    project.commit(RIGHT)
    project.git("push", "origin", "main")
    shutil.copytree(HOOKS / "git", project.folder / ".git" / "hooks", dirs_exist_ok=True)
    project.git("config", "--add", "redfarm.path", SPECS)
    (temporary := tmp_path / "temporary").mkdir()
    project.variables["TMPDIR"] = str(temporary)
    yield project
    assert not list(temporary.iterdir())
    assert str(temporary) not in project.git("worktree", "list")


def checks_in(push):
    """The ref, commit and base of each check."""
    return re.findall(r"checking refs/(\S+) at (\w+)(?: against (\w+))?", push.stdout)


def test_a_push_is_judged_by_its_commits_and_not_the_working_tree(hooked, farm_address):
    hooked.variables["REDFARM_SERVER"] = farm_address
    before = hooked.git("ls-remote", "origin")
    wrong = hooked.commit(WRONG)
    right = hooked.commit(RIGHT + "unroll: 2\n")
    refused = hooked.run("git", "push", "origin", f"{wrong}:refs/heads/topic")
    assert refused.returncode == 1
    assert f"{SPECS}/sum.yaml:1" in refused.stdout
    assert "expect" in refused.stdout
    assert hooked.git("ls-remote", "origin") == before

    # From a linked worktree, git gives the hook variables that point there.
    hooked.git("worktree", "add", "--detach", "../linked", wrong)
    linked = Project(hooked.folder.with_name("linked"), hooked.variables)
    linked.git("config", "redfarm.pushOptions", "--threshold 10000")
    taken = linked.run("git", "push", "origin", "main")
    assert taken.returncode == 0, taken.stdout
    assert f"against {before[:40]}" in taken.stdout
    assert hooked.git("ls-remote", "origin", "main").startswith(right)


def test_each_ref_has_its_base_and_one_failure_stops_them_all(hooked):
    first = hooked.git("rev-parse", "HEAD")
    hooked.git("branch", "gone")
    hooked.git("branch", "redone")
    second = hooked.commit(RIGHT + "unroll: 2\n")
    hooked.git("push", "--no-verify", "origin", "main", "main:redone", "gone")
    hooked.git("switch", "redone")
    broken = hooked.commit("kind: add\ndtype: i33\n")
    hooked.git("switch", "--create", "new", "main")
    third = hooked.commit(RIGHT + "unroll: 4\n")
    hooked.git("tag", "--annotate", "--message=One", "v1")
    hooked.git("config", "redfarm.pushOptions", "--no-run")
    before = hooked.git("ls-remote", "origin")
    push = hooked.run("git", "push", "origin", ":gone", "+redone", "new", "v1")
    assert checks_in(push) == [
        ("heads/redone", broken[:12], first[:12]),
        ("heads/new", third[:12], second[:12]),
    ]
    assert push.returncode == 1
    assert "i33" in push.stdout
    assert hooked.git("ls-remote", "origin") == before


def test_what_changes_no_spec_is_pushed_unchecked(hooked):
    hooked.git("config", "redfarm.pushOptions", "--would-be-refused")
    hooked.commit("Words.", "README")
    hooked.git("switch", "--orphan", "pages")
    hooked.commit("Words.", "index.html")
    hooked.git("tag", "blob", "HEAD:index.html")
    for refs in (["main", "main:copy", "pages", "blob"], [":copy"]):
        push = hooked.run("git", "push", "origin", *refs)
        assert (push.returncode, checks_in(push)) == (0, []), push.stdout


def test_a_first_push_has_no_base_and_a_missing_farm_stops_it(hooked):
    hooked.git("init", "--bare", "../empty")
    with dead_address() as address:
        push = hooked.run("git", "push", "../empty", "main", REDFARM_SERVER=address)
    assert checks_in(push) == [("heads/main", hooked.git("rev-parse", "HEAD")[:12], "")]
    assert address in push.stdout
    assert hooked.git("ls-remote", "../empty") == ""


@pytest.mark.parametrize("command", ["commit --allow-empty -m Empty", "push origin main:new"])
def test_a_hook_with_no_paths_says_how_to_give_them(hooked, command):
    hooked.git("config", "--unset", "redfarm.path")
    refused = hooked.run("git", *command.split())
    assert refused.returncode == 1
    assert "git config --add redfarm.path" in refused.stdout


def test_a_commit_is_judged_as_staged_with_no_device_or_farm(hooked):
    hooked.variables |= {"OCL_ICD_VENDORS": os.devnull, "REDFARM_SERVER": "not an address"}
    hooked.git("config", "redfarm.commitOptions", "--target nvidia-sm90")
    hooked.write(RIGHT + "layout: {thread_tile: [1, 3]}\n")
    hooked.git("add", "--all")
    hooked.write(WRONG)
    refused = hooked.run("git", "commit", "--message=Unsound")
    assert refused.returncode == 1
    assert f"{SPECS}/sum.yaml:7" in refused.stdout

    hooked.write("kind: add\n", f"{SPECS}/untracked.yaml")
    assert "nvidia-sm90" in hooked.git("commit", "--all", "--message=Sound, and not run")
    hooked.write("Words.", "README")
    hooked.git("add", "README")
    assert "nvidia-sm90" not in hooked.git("commit", "--message=No spec")


def test_the_entry_for_the_pre_commit_framework_passes_over_other_files(project):
    [hook] = YAML(typ="safe").load(ROOT / ".pre-commit-hooks.yaml")
    project.write("repos: []\n", ".pre-commit-config.yaml")
    project.write(RIGHT)
    assert re.search(hook["files"], "sum.YAML")
    assert not hook["pass_filenames"]
    done = project.run(*shlex.split(hook["entry"]), *hook["args"])
    assert done.returncode == 0, done.stdout
    assert "sum.yaml:1" in done.stdout


def test_shellcheck_has_no_complaint(project):
    done = project.run("shellcheck", *(HOOKS / "git").iterdir())
    assert (done.returncode, done.stdout) == (0, "")
