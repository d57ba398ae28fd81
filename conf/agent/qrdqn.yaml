defaults: [dqn, _self_]
_target_: ofenet_exp.agents.qrdqn.QRDQN
quantiles: {_default_: 50, cartpole: 10, acrobot: 10, catch: 10, atari: 200}
n_step: 1
target_every: {cartpole: 100}
final_epsilon: {atari: 0.01}

_preset_:
  extractor: ofenet
  lr: {atari: 5.0e-5}
  adam_eps: {atari: 3.125e-4}
