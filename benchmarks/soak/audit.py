"""The soak's verdict, from three witnesses: the clients' ledger, a later reading of every job, and
Redis's own log of writes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.soak.clients import Entry, Seen

_FINAL = ("succeeded", "failed", "cancelled")
_JOB_KEY = b"redfarm:job:"


def problems(
    accepted: Sequence[Entry],
    later: Mapping[str, Seen | None],
    names: Sequence[str],
    histories: Mapping[str, Sequence[str]],
) -> Iterator[str]:
    """`names` are those of all the farm's jobs, and `histories` the states that each was given."""
    for name, count in Counter(names).items():
        if count > 1:
            yield f"one submit of {name} made {count} jobs"
    for entry in accepted:
        if problem := _problem(entry, later[entry.job_id], histories.get(entry.job_id, [])):
            yield f"job {entry.job_id} {problem}"


def _problem(entry: Entry, later: Seen | None, history: Sequence[str]) -> str:
    seen = entry.seen
    if seen is None:
        return "was lost, or never ended"
    if later != seen:
        return f"changed from {seen} to {later}"
    status = seen.info.status
    if [state for state in history if state in _FINAL] != [status] or history[-1] != status:
        return f"ended as {status}, but Redis wrote: {', '.join(history) or 'nothing'}"
    if status == "succeeded" and seen.output != entry.right_output:
        return "has a wrong result"
    if status == "cancelled" and not entry.cancel_asked:
        return "was cancelled unasked"
    if status == "failed" and (seen.reason, seen.info.attempts) != ("crashed", 3):
        return f"failed in attempt {seen.info.attempts}: {seen.info.error}"
    return ""


def state_histories(redis_folder: Path) -> dict[str, list[str]]:
    """From the append-only files. Redis compacts them past 64 MB, to each job's state by then."""
    histories = defaultdict(list)
    for path in sorted(redis_folder.rglob("*.aof"), key=lambda path: "incr" in path.name):
        for verb, *words in _commands(path):
            if verb.upper() in (b"HSET", b"HMSET") and words[0].startswith(_JOB_KEY):
                fields = dict(zip(words[1::2], words[2::2], strict=True))
                if state := fields.get(b"state"):
                    job_id = words[0].removeprefix(_JOB_KEY).decode()
                    histories[job_id].append(state.decode().lower())
    return histories


def _commands(path: Path) -> Iterator[list[bytes]]:
    """A command is `*COUNT`, then `$LENGTH` and the bytes of each word, all ended by CRLF."""
    with path.open("rb") as file:
        while header := file.readline():
            yield [file.read(int(file.readline()[1:]) + 2)[:-2] for _ in range(int(header[1:]))]
