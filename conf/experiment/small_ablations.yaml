# @package _global_
# Three of OFENet's choices, each changed alone.
name: small_ablations
study:
  overrides:
    - env=halfcheetah
    - agent=sac
    - seed=range(3)
    - train.steps=30_000
  baseline: ofenet
  arms:
    ofenet:
      name: SAC+OFENet
      overrides: [extractor=ofenet]
    no_batch_norm:
      name: SAC+OFENet no BN
      overrides: [extractor=ofenet, extractor.batch_norm=false]
    relu:
      name: SAC+OFENet ReLU
      overrides: [extractor=ofenet, extractor.activation=relu]
    target_dim:
      name: SAC+OFENet target_dim=8
      overrides: [extractor=ofenet, extractor.target_dim=8]
