# @package _global_
# Does bfloat16 cost return?
name: small_precision
study:
  overrides:
    - env=paper_halfcheetah
    - agent=sac
    - extractor=ofenet
    - seed=range(5)
    - train.steps=50_000
  baseline: float32
  arms:
    float32:
      name: float32
      overrides: [precision=float32]
    bfloat16:
      name: bfloat16
      overrides: [precision=bfloat16]
