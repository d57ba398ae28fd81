# @package _global_
# REDQ at its paper's size, as far as the first published score: 5k random steps and 12k learning ones.
name: small_full_redq
study:
  overrides:
    - env=paper_halfcheetah
    - agent=redq
    - precision=bfloat16
    - seed=range(3)
    - train.random_steps=5_000
    - train.steps=17_000
    - train.eval_every=1_000
  baseline: plain
  arms:
    plain:
      name: REDQ
      overrides: [extractor=dummy]
    ofenet:
      name: REDQ+OFENet
      overrides: [extractor=ofenet]
    faster:  # the rate of CrossQ's script, whose evaluation steps the published scores have
      name: REDQ lr 1e-3
      overrides: [extractor=dummy, optim.lr=1e-3]
