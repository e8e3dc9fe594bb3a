# A row of 512 for each work-group: 128 threads with 4 elements each, in 8 sub-groups of 16 lanes.
# A cluster of 16 reduces each sub-group. The 8 partials cross in local memory, and a cluster of 8
# reduces them. A device with no clustered reduce, such as PoCL 7, does that second step by shuffles.
name: two-clusters
kind: add
dtype: f32
shape: [2, 512]
axes: [1]
inputs:
  x: {generate: arange}
expect: [130816, 392960]
subgroup_size: 16
staging: cluster
layout:
  subgroup_tile: [1, 8]
  thread_tile: [1, 16]
  element_tile: [1, 4]
