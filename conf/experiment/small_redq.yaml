# @package _global_
# Does batch norm hurt under REDQ? Narrow networks, 5k random steps and 8k learning ones.
name: small_redq
study:
  overrides:
    - env=halfcheetah
    - agent=redq
    - agent.hidden=[128,128]
    - agent.batch_size=128
    - extractor.batch_size=128
    - agent.q_bias_episodes=3
    - seed=range(3)
    - train.random_steps=5_000
    - train.steps=13_000
    - train.eval_every=1_000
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
