# @package _global_
# Plain SAC at the rate and warm-up of CrossQ's training script, to check it against the published curve.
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
