# @package _global_
# Trial 1, the best of 2.
name: choices-on-tasks
study:
  overrides:
  - wandb.mode=disabled
  - device=cpu
  - train.random_steps=20
  - train.eval_every=20
  - train.eval_episodes=1
  - train.log_every=10
  - train.checkpoint_every=1000
  - train.steps=44
  - env.kwargs.max_episode_steps=17
  - agent.hidden=[4]
  - agent.batch_size=8
  - agent.utd=2
  - agent.rollout_steps=7
  - agent.epochs=2
  - agent.target_every=9
  - agent.critic_hidden=[4]
  - extractor.layers=2
  - extractor.units=2
  - extractor.width=2
  - extractor.batch_size=8
  - extractor.pretrain_steps=5
  - agent=td3
  - extractor=dummy
  - env.kwargs.g=8,10
  - seed=5
