# @package _global_
# The OFENet paper's main table (Ota et al. 2020), with its code's settings and each task's own budget.
name: paper_table
study:
  overrides:
    - env=paper_hopper,paper_walker2d,paper_halfcheetah,paper_ant,paper_humanoid
    - agent=sac
    - seed=range(5)
  baseline: plain
  arms:
    plain:
      name: SAC
      overrides:
        - extractor=dummy
        - agent.learn_alpha=false
        - agent.reward_scale=${env.preset.first_sac_reward_scale}
        - agent.actor_value=first
        - agent.target=value
    ofenet:
      name: SAC+OFENet
      overrides:
        - extractor=ofenet
        - agent.learn_alpha=false
        - agent.reward_scale=${env.preset.first_sac_reward_scale}
        - agent.actor_value=first
        - agent.target=value
    td3:
      name: TD3
      overrides: [agent=td3, extractor=dummy, agent.batch_size=256]
    td3_ofenet:
      name: TD3+OFENet
      overrides: [agent=td3, extractor=ofenet, extractor.lr=3e-4, agent.batch_size=256]
    ppo:
      name: PPO
      overrides: [agent=ppo, extractor=dummy, agent.gamma=0.995, agent.gae_lambda=0.97]
    ppo_ofenet:
      name: PPO+OFENet
      overrides:
        - agent=ppo
        - extractor=ofenet
        - agent.gamma=0.995
        - agent.gae_lambda=0.97
        - agent.features_first=true
        - agent.realign=false
