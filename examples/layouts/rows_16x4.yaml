# The largest of each row, as a 16x16 matrix instruction leaves its result in 64 lanes.
# A row lies in 4 lanes that are 16 apart, and each lane holds 8 elements of each of 2 rows.
# So each lane folds its own 8, and then one cluster (size 4, stride 16) finishes the row.
name: rows-16x4
kind: maximumf
dtype: f32
shape: [32, 32]
axes: [1]
acc: [2, 0, 2, 0, 2, 0, 2, 0, 2, 0, 2, 0, 2, 0, 2, 0, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1]
inputs:
  x: {generate: normal, seed: 1}
subgroup_size: 64
layout:
  batch_tile: [2, 2]
  thread_tile: [16, 4]
  element_tile: [1, 4]
  thread_strides: [1, 16]
