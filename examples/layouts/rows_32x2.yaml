# The largest of each row, as a 32x32 matrix instruction leaves its result in 64 lanes.
# Lanes l and l + 32 share row l, with 16 elements each: one cluster (size 2, stride 32).
name: rows-32x2
kind: maximumf
dtype: f32
shape: [32, 32]
axes: [1]
acc: [2, 0, 2, 0, 2, 0, 2, 0, 2, 0, 2, 0, 2, 0, 2, 0, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1]
inputs:
  x: {generate: normal, seed: 2}
subgroup_size: 64
layout:
  batch_tile: [1, 4]
  thread_tile: [32, 2]
  element_tile: [1, 4]
  thread_strides: [1, 32]
