format: 1
root: multirun
name: runs
seed: 0
device: cpu
threads: 1
backend: auto
tensorboard: false
env:
  id: CartPole-v1
  kwargs:
    max_episode_steps: 17
  num_envs: 1
train:
  steps: 44
  random_steps: 20
  eval_every: 20
  checkpoint_every: 1000
  eval_episodes: 1
  log_every: 10
wandb:
  mode: auto
  project: ofenet-exp
  entity: null
agent:
  _target_: ofenet_exp.agents.c51.C51
  double: true
  dueling: true
  noisy: true
  n_step: 3
  prioritized: true
  priority_exponent: 0.5
  priority_correction: 0.4
  correction_steps: 40000
  final_epsilon: 0.0
  epsilon_steps: 1
  train_every: 4
  updates: 1
  target_every: 9
  hidden:
  - 4
  batch_size: 8
  buffer_size: 1000000
  gamma: 0.99
  reward_scale: 1.0
  reward_clip: null
  max_grad_norm: 10.0
  decay_steps: 40000
  categorical: true
  atoms: 5
  v_min: 0.0
  v_max: 100.0
extractor:
  _target_: ofenet_exp.extractors.ofenet.OFENet
  layers: 2
  units: 2
  batch_norm: true
  activation: silu
  target_dim: 4
  lr: 0.006
  batch_size: 8
  pretrain_steps: 5
  updates_per_step: 1
  block: dense
  aux_loss: true
optim:
  _target_: torch.optim.Adam
  lr: 0.006
  betas:
  - 0.9
  - 0.999
  eps: 1.0e-08
  weight_decay: 0.0
  amsgrad: false
  maximize: false
  decoupled_weight_decay: false
launcher:
  _target_: ofenet_exp.sweep.local.LocalLauncher
  workers: auto
origin:
  choices:
    env: cartpole
    agent: rainbow
    extractor: ofenet
    optim: adam
  typed:
  - root
  - name
  - device
  - train.random_steps
  - train.eval_every
  - train.eval_episodes
  - train.log_every
  - train.checkpoint_every
  - env.kwargs.max_episode_steps
  - agent.hidden
  - agent.batch_size
  - agent.target_every
  - extractor.layers
  - extractor.units
  - extractor.batch_size
  - extractor.pretrain_steps
  - agent.atoms
  - train.steps
  workdir: .
