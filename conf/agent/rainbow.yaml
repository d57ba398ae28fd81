defaults: [c51, _self_]
_target_: ofenet_exp.agents.c51.C51
double: true
dueling: true
noisy: true
n_step: 3
prioritized: true
epsilon_steps: {atari: 62_500}
target_every: {atari: 8_000}

_preset_:
  steps: {cartpole: 30_000, acrobot: 30_000}
  random_steps: {atari: 20_000}
  lr: {cartpole: 2.3e-3, atari: 6.25e-5}
  adam_eps: {atari: 1.5e-4}
