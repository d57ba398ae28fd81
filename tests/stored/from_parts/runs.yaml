# Stored at step 24: how each acted then, and its last metrics at step 40.
shared: device=cpu env.kwargs.max_episode_steps=7 agent.hidden=[4] agent.critic_hidden=[4] agent.batch_size=8 agent.head_options.atoms=5
  train.random_steps=10 train.eval_every=20 train.eval_episodes=1 train.steps=40 optim.eps=0.001
runs:
  xqc:
    words: agent=xqc
    action: -0.596235
    extended:
      loss/critic: 1.53275
      loss/actor: 1.4622
      eval/return: -59.26908
  simba_v2:
    words: agent=simba_v2
    action: -0.243208
    extended:
      loss/critic: 1.63858
      loss/actor: 0.36852
      eval/return: -59.26721
  flashsac:
    words: agent=flashsac
    action: 0.443271
    extended:
      loss/critic: 1.7274
      loss/actor: 1.126
      eval/return: -61.44717
