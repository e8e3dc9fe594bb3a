# RMSNorm's statistic: each token's mean square. The squares are taken in f32 as the bf16
# activations are loaded, so no squared tensor is ever stored.
name: rms-norm
kind: mean
map: x * x
dtype: bf16
shape: [128, 4096] # tokens, hidden size
axes: [-1]
keepdims: true
out_dtype: f32
inputs:
  x: {generate: normal, seed: 1}
