id: Walker2DBulletEnv-v0
preset:
  steps: 1_000_000
  layers: 6
  units: 40
  target_dim: 20  # without the contact readings
