# Per-channel totals of an i8 NCHW tensor. They would wrap in i8, so they are folded in i32.
name: channel-sum
kind: add
dtype: i8
shape: [8, 32, 28, 28]
axes: [0, 2, 3]
keepdims: true
acc_dtype: i32
inputs:
  x: {generate: uniform, seed: 7}
