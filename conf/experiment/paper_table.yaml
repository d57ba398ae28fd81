# @package _global_
# The OFENet paper's main table (Ota et al. 2020), at each task's own budget.
name: paper_table
study:
  overrides:
    - env=hopper,walker2d,halfcheetah,ant,humanoid
    - agent=sac
    - seed=range(5)
  baseline: plain
  arms:
    plain:
      name: SAC
      overrides: [extractor=dummy]
    ofenet:
      name: SAC+OFENet
      overrides: [extractor=ofenet]
