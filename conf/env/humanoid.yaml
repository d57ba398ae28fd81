id: Humanoid-v5
preset:
  steps: 3_000_000
  layers: 8
  units: 30
  target_dim: 270  # without the contact readings
  redq_target_entropy: -2
