# A reduction over all the threads of a work-group, each of which receives the result.
# The count need not be a multiple of the sub-group size: 0 + 1 + ... + 103 is 5356.
name: all-104-threads
kind: add
dtype: i32
shape: [104]
scope: workgroup
inputs:
  x: {generate: arange}
expect: 5356
---
# Each thread holds a pair, and the pairs are reduced element by element.
name: pairs
kind: minnumf
dtype: f32
scope: workgroup
inputs:
  x: {values: [[4, NaN], [-1, 8], [2.5, 6]]}
expect: [[-1, 6], [-1, 6], [-1, 6]]
