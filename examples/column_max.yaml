# The largest value of each column, by both rules for NaN. Each document is a job.
name: nan-wins
kind: maximumf
dtype: f32
axes: [0]
inputs:
  x:
    values:
      - [1.5, NaN, -7]
      - [4, 2, -inf]
expect: [4, NaN, -7]
---
name: nan-is-ignored
kind: maxnumf
dtype: f32
axes: [0]
inputs:
  x:
    values:
      - [1.5, NaN, -7]
      - [4, 2, -inf]
expect: [4, 2, -7]
