# A gradient's squared norm, for clipping: add these over the parameters, then take the root.
# It is portable, so replicas on different devices get the same bits and clip alike.
name: gradient-norm
kind: add
map: x * x
determinism: portable
dtype: bf16
shape: [768, 768]
out_dtype: f32
inputs:
  x: {generate: normal, seed: 1}
