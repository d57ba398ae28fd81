defaults: [c51, _self_]
_target_: ofenet_exp.agents.c51.C51
double: true
dueling: true
noisy: true
n_step: 3
prioritized: true
epsilon_steps: {atari: 62_500}
atoms: {cartpole: 21}
target_every: {cartpole: 40, atari: 8_000}

_preset_:
  steps: {cartpole: 40_000, acrobot: 30_000}
  random_steps: {atari: 20_000}
  batch_size: {cartpole: 64}
  lr: {cartpole: 6.0e-3, atari: 6.25e-5}
  adam_eps: {atari: 1.5e-4}
