# @package _global_
# REDQ with and without OFENet (Chen et al. 2021). The authors' recipe is inferred from their run names.
name: paper_redq
study:
  overrides:
    - env=paper_hopper,paper_walker2d,paper_halfcheetah,paper_ant,paper_humanoid
    - agent=redq
    - agent.q_bias_episodes=5
    - seed=range(5)
    - train.steps=300_000
    - train.random_steps=5000
  baseline: plain
  arms:
    plain:
      name: REDQ
      overrides: [extractor=dummy]
    ofenet:
      name: REDQ+OFENet
      overrides: [extractor=ofenet]
    no_batch_norm:
      name: REDQ+OFENet no BN
      overrides: [extractor=ofenet, extractor.batch_norm=false]
    authors:
      name: REDQ+OFENet authors' recipe
      overrides:
        - extractor=ofenet
        - extractor.batch_norm=false
        - extractor.pretrain_steps=100000
        - extractor.updates_per_step=4
        - train.random_steps=20000
        - optim.weight_decay=5e-5
