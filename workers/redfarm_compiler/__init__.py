"""The compiler: (reduction, schedule, target) in, OpenCL C and its plan out. It does no I/O."""

from redfarm_compiler.pipeline import lower

__all__ = ["VERSION", "lower"]

VERSION = "1"
"""Part of every cache key. Raise it when a schedule's kernel changes."""
