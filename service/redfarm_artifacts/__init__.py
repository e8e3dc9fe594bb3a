"""Tensors and tuned schedules by digest, in a folder or on S3."""
