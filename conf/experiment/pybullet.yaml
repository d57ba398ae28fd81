# @package _global_
# The six Bullet tasks, at each task's own budget.
name: pybullet
study:
  overrides:
    - env=halfcheetah_bullet,ant_bullet,hopper_bullet,walker2d_bullet,reacher_bullet,humanoid_bullet
    - seed=range(5)
  baseline: plain
  arms:
    plain:
      name: SAC
      overrides: [agent=sac, extractor=dummy]
    ofenet:
      name: SAC+OFENet
      overrides: [agent=sac, extractor=ofenet]
