# @package _global_
# FlashSAC at half its width and batch, under a learned extractor or none. A trial has under half its FLOP.
name: record_search
search:
  trials: 24
  score: auc
  rungs: 2
  test_seeds: []
study:
  overrides:
    - env=paper_halfcheetah,paper_hopper
    - seed=100
    - precision=bfloat16
    - train.random_steps=5_000
    - train.steps=30_000
    - train.eval_every=2_500
    - train.eval_episodes=5
    - agent=flashsac
    - agent.critic_hidden=[128,128]
    - agent.batch_size=256
    - agent.normalize_rewards=bounded  # weights of unit length bound a scalar critic's values too
    - extractor=dummy,ofenet,sale
    - agent.head=scalar,categorical
    - agent.critic_options.norm=batch,layer
    - agent.recency=null,30_000
    - agent.utd=1,2
