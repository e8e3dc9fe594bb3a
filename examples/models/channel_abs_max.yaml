# Each output channel's largest weight, by magnitude. Over 127, it is the scale for int8.
name: channel-abs-max
kind: max
map: abs(x)
dtype: f16
shape: [256, 4096] # output channels, input channels
axes: [1]
inputs:
  x: {generate: normal, seed: 1}
