# @package _global_
# Trial 0, the best of 2.
name: interval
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
  - agent=ppo
  - env.num_envs=2
  - optim.lr=0.00606
  - seed=5
