id: HalfCheetah-v5
preset:
  steps: 3_000_000
  layers: 8
  units: 30
  target_dim: all
  redq_target_entropy: -3
