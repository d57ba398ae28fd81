# The words that made each stored run and search, launched from project/.
shared: >-
  device=cpu train.random_steps=20 train.eval_every=20 train.eval_episodes=1 train.log_every=10
  train.checkpoint_every=1000 train.steps=44 env.kwargs.max_episode_steps=17 agent.hidden=[4] agent.batch_size=8
  agent.utd=2 agent.rollout_steps=7 agent.epochs=2 agent.target_every=9 agent.critic_hidden=[4]
  extractor.layers=2 extractor.units=2 extractor.width=2 extractor.batch_size=8 extractor.pretrain_steps=5
runs:
  redq: agent=redq agent.n_critics=3
  sac-sale: agent=sac extractor=sale extractor.fixed_for=9
  crossq: agent=crossq
  td3: agent=td3 agent.normalize_features=true
  td7: agent=td7 extractor.fixed_for=9
  td7-dummy: agent=td7 extractor=dummy
  sql: agent=sql
  hiro: agent=hiro agent.subgoal=[0,1] agent.horizon=4
  ppo: agent=ppo env.num_envs=2
  ppo-first: agent=ppo env.num_envs=2 agent.features_first=true
  trpo: agent=trpo env.num_envs=2
  a2c: agent=a2c env.num_envs=2
  a3c: agent=a3c env.num_envs=2
  imel: agent=imel env.num_envs=2 agent.memory_size=14 agent.context_points=8
  dqn: agent=dqn env=acrobot
  dqn-cnn: agent=dqn env=catch extractor.convolutions=[[2,3,2]] agent.buffer_size=31
  qrdqn: agent=qrdqn env=cartpole extractor=sale agent.quantiles=3
  rainbow: agent=rainbow env=acrobot extractor=dummy agent.atoms=5
  ippo: agent=ppo env=spread env.kwargs.N=2 env.num_envs=2
  mappo: agent=mappo env=spread env.kwargs.N=2 env.num_envs=2
  maac: agent=maac env=spread env.kwargs.N=2 env.num_envs=2
  own-subclass: agent=bold env=rail env.num_envs=2
searches:
  interval: agent=ppo env.num_envs=2 optim.lr=tag(log,interval(1e-4,1e-2)) search.trials=2 search.rungs=1
    search.test_seeds=[5]
  choices-on-tasks: agent=sac,td3 extractor=dummy env.kwargs.g=8,10 search.trials=2 search.rungs=1 search.score=auc
    search.test_seeds=[5]
  # It was stopped after its first round.
  halving: agent=bold env=rail env.num_envs=2 agent.gamma=choice(0.8,0.9) search.trials=2 search.rungs=2
    search.reduction=2 search.test_seeds=[5] train.steps=60
