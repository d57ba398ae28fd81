# @package _global_
# The task where the OFENet paper gains most, with its code's SAC, as far as its ablations' plot goes.
name: small_ant
study:
  overrides:
    - env=paper_ant
    - agent=sac
    - agent.target=value
    - agent.actor_value=first
    - agent.learn_alpha=false
    - agent.reward_scale=5
    - seed=range(3)
    - train.steps=150_000
    - train.eval_every=10_000
  baseline: plain
  arms:
    plain:
      name: SAC
      overrides: [extractor=dummy]
    ofenet:
      name: SAC+OFENet
      overrides: [extractor=ofenet]
