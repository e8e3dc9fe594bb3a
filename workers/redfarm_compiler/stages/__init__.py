"""The five stages of the lowering, one module each."""
