# @package _global_
# The same comparison on the Bullet cheetah.
name: small_pybullet
study:
  overrides:
    - env=halfcheetah_bullet
    - agent=sac
    - seed=range(3)
    - train.steps=50_000
  baseline: plain
  arms:
    plain:
      name: SAC
      overrides: [extractor=dummy]
    ofenet:
      name: SAC+OFENet
      overrides: [extractor=ofenet]
