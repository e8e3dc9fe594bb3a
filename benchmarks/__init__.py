"""redfarm against the memory limit and against its peers. See docs/performance.md."""
