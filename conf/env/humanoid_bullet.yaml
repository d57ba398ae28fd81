id: HumanoidBulletEnv-v0
preset:
  steps: 3_000_000
  layers: 8
  units: 30
  target_dim: 42  # without the contact readings
