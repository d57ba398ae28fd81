id: LunarLanderContinuous-v3
preset:
  steps: 200_000
  layers: 6
  units: 40
