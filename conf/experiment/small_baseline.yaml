# @package _global_
# The rate and warm-up of CrossQ's training script: does SAC match the published curve, and does OFENet still help?
name: small_baseline
study:
  overrides:
    - env=halfcheetah
    - agent=sac
    - seed=range(3)
    - train.steps=50_000
  baseline: fast
  arms:
    fast:
      name: SAC lr 1e-3
      overrides: [extractor=dummy, optim.lr=1e-3, train.random_steps=5_000]
    ofenet:
      name: SAC+OFENet lr 1e-3
      overrides: [extractor=ofenet, optim.lr=1e-3, train.random_steps=5_000]
