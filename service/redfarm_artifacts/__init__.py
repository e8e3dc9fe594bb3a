"""Tensors and tuned schedules by digest, through fsspec."""
