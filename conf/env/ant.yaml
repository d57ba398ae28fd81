id: Ant-v5
preset:
  steps: 3_000_000
  layers: 6
  units: 40
  target_dim: 27  # without the contact readings
  redq_target_entropy: -4
