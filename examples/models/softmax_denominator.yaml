# The logarithm of attention's softmax denominator, so that softmax is exp(score - output).
# One mask over the keys broadcasts to every head and query; 0.125 is 1 / sqrt(64).
name: softmax-denominator
kind: logsumexp
map: where(mask, x * 0.125, -inf)
dtype: f16
shape: [12, 64, 512] # heads, queries, keys
axes: [-1]
out_dtype: f32
inputs:
  x: {generate: normal, seed: 1}
  mask: {dtype: bool, shape: [512]}
