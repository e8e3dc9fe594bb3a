# Sum each row of an f16 matrix. The rows are folded in f32.
name: row-sum
kind: add
dtype: f16
shape: [4096, 1024]
axes: [1]
inputs:
  x: {generate: normal, seed: 1}
# One work-group takes a row: 2 sub-groups of 16 lanes, each lane 8 elements at a time.
# The lanes reduce together, then the 2 partials meet in local memory.
# Remove the layout, and one is chosen for the device.
layout:
  subgroup_tile: [1, 2]
  thread_tile: [1, 16]
  element_tile: [1, 8]
