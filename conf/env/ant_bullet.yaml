id: AntBulletEnv-v0
preset:
  steps: 1_000_000
  layers: 6
  units: 40
  target_dim: 24  # without the contact readings
