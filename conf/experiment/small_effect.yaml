# @package _global_
# The OFENet paper's effect, at a size for a workstation.
name: small_effect
study:
  overrides:
    - env=halfcheetah
    - agent=sac
    - seed=range(5)
    - train.steps=50_000
  baseline: plain
  arms:
    plain:
      name: SAC
      overrides: [extractor=dummy]
    ofenet:
      name: SAC+OFENet
      overrides: [extractor=ofenet]
