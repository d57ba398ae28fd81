# Catch falling balls, from 10 × 10 pixels. The best return is 10.
defaults:
  - cartpole
  - override /extractor@_global_.extractor: cnn
id: ofenet/Catch-v0
preset:
  steps: 20_000
  eval_every: 2_000
  hidden: [64]
  frame_stack: 2
