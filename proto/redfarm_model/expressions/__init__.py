"""The closed grammar of `map` and `combine`."""
