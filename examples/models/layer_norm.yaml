# LayerNorm's statistics, with the residual added on the way in. One pass gives each token's
# variance as the output, and its mean as the extra output "mean".
name: layer-norm
kind: var
map: x + residual
dtype: f16
shape: [2, 128, 768] # batch, tokens, hidden size
axes: [-1]
keepdims: true
out_dtype: f32
inputs:
  x: {generate: normal, seed: 1}
  residual: {generate: normal, seed: 2}
