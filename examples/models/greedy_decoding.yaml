# Greedy decoding: each sequence's likeliest token, with its logit as the extra output "value".
# bf16 has so few values that ties are common; the lowest token id wins them on every device.
name: greedy-decoding
kind: argmax
ties: first
dtype: bf16
shape: [4, 128256] # sequences, vocabulary
axes: [-1]
inputs:
  x: {generate: normal, seed: 1}
