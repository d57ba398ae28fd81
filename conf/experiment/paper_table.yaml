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
    td3:
      name: TD3
      overrides: [agent=td3, extractor=dummy]
    td3_ofenet:
      name: TD3+OFENet
      overrides: [agent=td3, extractor=ofenet, extractor.lr=3e-4]
    ppo:
      name: PPO
      overrides: [agent=ppo, extractor=dummy]
    ppo_ofenet:
      name: PPO+OFENet
      overrides: [agent=ppo, extractor=ofenet]
