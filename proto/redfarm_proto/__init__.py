"""The wire protocol, and conversion between its messages and the model."""
