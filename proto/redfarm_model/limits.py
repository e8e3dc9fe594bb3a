"""What a farm refuses at once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    rank: int = 16
    spec_file_bytes: int = 16 << 20
    expression_characters: int = 4096
    expression_depth: int = 64
    tensor_bytes: int = 32 << 30
    job_seconds: float = 600.0
    waiting_jobs: int = 100_000


DEFAULT_LIMITS = Limits()
