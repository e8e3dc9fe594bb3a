# Sum each row of a matrix.
name: row-sum
kind: add
dtype: f32
shape: [4096, 4096]
axes: [1]
inputs:
  x: {generate: normal, seed: 1}
# One work-group takes a row: 2 sub-groups of 16 lanes, each with half of it.
# The lanes reduce together, then the 2 partials meet in local memory.
# Remove the layout, and one is chosen for the device.
layout:
  subgroup_tile: [1, 2]
  batch_tile: [1, 128]
  thread_tile: [1, 16]
