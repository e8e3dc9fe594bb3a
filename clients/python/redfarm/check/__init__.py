"""`redfarm check`: the CI gate. Nothing here is public."""
