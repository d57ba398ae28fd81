defaults: [dqn, _self_]
_target_: ofenet_exp.agents.c51.C51
categorical: true
# The atoms span the discounted return. auto finds its range from the rewards.
atoms: {_default_: 101, cartpole: 51, acrobot: 51, catch: 21, atari: 51}
v_min: {_default_: auto, cartpole: 0.0, acrobot: -100.0, catch: 0.0, atari: -10.0}
v_max: {_default_: auto, cartpole: 100.0, acrobot: 0.0, catch: 2.0, atari: 10.0}
n_step: 1
target_every: {cartpole: 100}
reward_scale: 1.0
final_epsilon: {cartpole: 0.25, atari: 0.01}

_preset_:
  extractor: ofenet
  batch_size: {cartpole: 128}
  lr: {cartpole: 5.0e-3, atari: 2.5e-4}
  adam_eps: {atari: 3.125e-4}
