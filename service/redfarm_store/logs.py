"""The log of a farm's processes: one line an event on stderr, as text or JSON.

Give an event its fields with `log.info("job finished", extra={"job": job_id})`.
"""

import json
import logging
import os
import re
from datetime import UTC, datetime
from typing import Any

from redfarm_model.errors import SpecError

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# Libraries quote the URLs that they cannot reach.
_PASSWORD = re.compile(r"(?<=://)[^/\s\"]*@|(?<=password=)[^&\s\"\\]+")


def configure_logs(part: str) -> None:
    """`part` names this process in every line. REDFARM_LOG_FORMAT is text or json."""
    name = os.environ.get("REDFARM_LOG_FORMAT", "").strip().lower() or "text"
    if name not in ("text", "json"):
        raise SpecError(f"REDFARM_LOG_FORMAT is text or json, not {name[:40]!r}", "log_format")
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(part, as_json=name == "json"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("redfarm_artifacts", "redfarm_service", "redfarm_store", "redfarm_worker"):
        logging.getLogger(package).setLevel(logging.INFO)


class _Lines(logging.Formatter):
    def __init__(self, part: str, *, as_json: bool) -> None:
        super().__init__()
        self._part, self._as_json = part, as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            event = {"time": time, "level": level, "part": self._part, "message": message}
            line = json.dumps(event | fields, default=str)
        else:
            shown = message if message.isprintable() else json.dumps(message)
            pairs = "".join(f" {name}={_word(value)}" for name, value in fields.items())
            line = f"{time} {level} {self._part}: {shown}{pairs}"
        return _PASSWORD.sub(lambda found: "***@" if found[0].endswith("@") else "***", line)


def _word(value: Any) -> str:
    """Quoted unless plain, so that a user's text cannot pass for another field or line."""
    text = str(value)
    return text if re.fullmatch(r"[\w.:@+/-]+", text) else json.dumps(text)
