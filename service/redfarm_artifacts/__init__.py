"""Tensors by digest, through fsspec."""
