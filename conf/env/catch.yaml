# Catch falling balls, from 10 × 10 pixels. The best return is 10.
defaults: [cartpole, _self_]
id: ofenet/Catch-v0
preset:
  tuned_as: catch
  extractor: cnn
  steps: 20_000
  eval_every: 2_000
  hidden: [64]
  frame_stack: 2
