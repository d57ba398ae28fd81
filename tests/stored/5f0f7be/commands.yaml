# The words that made each stored run, launched from project/, which holds the examples of that release's manual.
shared: >-
  name=runs device=cpu train.random_steps=20 train.eval_every=20 train.eval_episodes=1 train.log_every=10
  train.checkpoint_every=1000 env.kwargs.max_episode_steps=17 agent.hidden=[4] agent.batch_size=8
  agent.utd=2 agent.rollout_steps=7 agent.epochs=2 agent.target_every=9
  extractor.layers=2 extractor.units=2 extractor.batch_size=8 extractor.pretrain_steps=5
runs:
  redq: agent=redq agent.n_critics=3 agent.q_bias_episodes=1
  redq-autograd: agent=redq agent.n_critics=3 optim=rmsprop extractor.block=resnet
  sac: agent=sac extractor=dummy optim=adamw agent.n_step=2
  droq: agent=droq agent.dropout=0.1 extractor.batch_norm=false
  td3: agent=td3 optim=rmsprop
  ddpg: agent=ddpg extractor.aux_loss=false optim=sgd
  sql: agent=sql
  ppo: agent=ppo env.num_envs=2 agent.icm=true
  a2c: agent=a2c env=cartpole env.num_envs=2 extractor=dummy
  trpo: agent=trpo env=acrobot env.num_envs=2 extractor.block=mlp
  dqn: agent=dqn env=catch extractor.convolutions=[[2,3,2]] agent.buffer_size=31
  c51: agent=c51 env=cartpole agent.atoms=5
  qrdqn: agent=qrdqn env=cartpole extractor=dummy agent.quantiles=3
  rainbow: agent=rainbow env=cartpole agent.atoms=5
  own-agent: env=slider agent=ddpg extractor=fourier extractor.features=2
  own-file: env=slider agent=patient_td3 extractor=fourier extractor.features=2
