# @package _global_
# Batch norm x activation x target_dim, beside the plain agent.
name: grid
study:
  overrides:
    - env=halfcheetah_bullet
    - agent=sac
    - seed=range(5)
  baseline: plain
  arms:
    plain:
      name: SAC
      overrides: [extractor=dummy]
    grid:
      name: SAC+OFENet
      overrides:
        - extractor=ofenet
        - extractor.batch_norm=true,false
        - extractor.activation=silu,relu
        - extractor.target_dim=17,auto,all
