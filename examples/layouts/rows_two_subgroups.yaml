# The largest of each row, with the row's halves in two sub-groups of 64 lanes.
# After the cluster (size 4, stride 16), a row has 2 partials: they meet in a 32x2 local buffer.
# The layout is IREE's text, as it stands in an MLIR file.
name: rows-two-subgroups
kind: maximumf
dtype: f32
shape: [32, 32]
axes: [1]
acc: [2, 0, 2, 0, 2, 0, 2, 0, 2, 0, 2, 0, 2, 0, 2, 0, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1]
inputs:
  x: {generate: normal, seed: 4}
subgroup_size: 64
staging: serial
layout: |
  #halves = #iree_vector_ext.nested_layout<
    subgroup_tile = [1, 2],  // the left half and the right half
    batch_tile = [2, 1], outer_tile = [1, 1],
    thread_tile = [16, 4], element_tile = [1, 4],
    subgroup_strides = [2, 1], thread_strides = [1, 16]
  >
