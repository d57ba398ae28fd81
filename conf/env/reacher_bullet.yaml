id: ReacherBulletEnv-v0
preset:
  steps: 300_000
  layers: 6
  units: 40
  target_dim: all
