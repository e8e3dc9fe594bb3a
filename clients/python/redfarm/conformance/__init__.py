"""The cases that `redfarm conformance` runs: fixed ones of known result, then random ones."""
