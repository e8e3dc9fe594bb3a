# Reductions among the lanes of a sub-group. Every thread receives its cluster's result.
# Here 16 threads are two sub-groups of 8, and in each the even lanes and the odd lanes are clusters.
name: even-and-odd-lanes
kind: maxsi
dtype: i32
scope: subgroup
subgroup_size: 8
cluster: {size: 4, stride: 2}
inputs:
  x: {values: [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3]}
expect: [5, 9, 5, 9, 5, 9, 5, 9, 9, 8, 9, 8, 9, 8, 9, 8]
---
# Each thread holds a vector of 5 halves. They are packed 2 + 2 + 1 into 32-bit words, so each step
# of the butterfly takes 3 shuffles. Without acc_dtype they would be folded, and shuffled, as f32.
name: five-halves
kind: add
dtype: f16
acc_dtype: f16
shape: [16, 5]
scope: subgroup
lanes: shuffle
---
# 3 bytes travel in one padded word. A bare number is the cluster's size.
name: three-bytes
kind: minui
dtype: u8
shape: [16, 3]
scope: subgroup
cluster: 4
lanes: shuffle
