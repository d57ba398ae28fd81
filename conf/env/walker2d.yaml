id: Walker2d-v5
preset:
  steps: 1_000_000
  layers: 6
  units: 40
  target_dim: all
  redq_target_entropy: -3
