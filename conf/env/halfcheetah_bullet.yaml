id: HalfCheetahBulletEnv-v0
preset:
  steps: 1_000_000
  layers: 8
  units: 30
  target_dim: 20  # without the contact readings
