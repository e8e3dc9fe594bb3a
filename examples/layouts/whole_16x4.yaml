# The layout of rows_16x4.yaml with both axes reduced, into one value.
# Each reduced axis has its cluster: (size 16, stride 1), and then (size 4, stride 16).
name: whole-16x4
kind: maximumf
dtype: f32
shape: [32, 32]
axes: [0, 1]
acc: 1.5
inputs:
  x: {generate: normal, seed: 3}
subgroup_size: 64
layout:
  batch_tile: [2, 2]
  thread_tile: [16, 4]
  element_tile: [1, 4]
  thread_strides: [1, 16]
