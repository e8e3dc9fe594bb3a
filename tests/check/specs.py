"""Spec files for the check's tests. A farm builds few kernels for them, since most share one."""

import json


def spec(name=None, **fields):
    named = {"name": name} if name else {}
    return (
        "---\n" + json.dumps(named | {"kind": "add", "dtype": "i32", "shape": [8]} | fields) + "\n"
    )
