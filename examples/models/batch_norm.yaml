# Batch norm's statistics: each channel's variance and mean over the batch and the image.
# Normalising uses ddof 0; for the running variance, frameworks use 1.
name: batch-norm
kind: var
ddof: 0
dtype: f16
shape: [8, 128, 28, 28] # NCHW
axes: [0, 2, 3]
out_dtype: f32
inputs:
  x: {generate: normal, seed: 1}
