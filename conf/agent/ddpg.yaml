defaults: [td3, _self_]
_target_: ofenet_exp.agents.td3.TD3
n_critics: 1
policy_delay: 1
target_noise: 0.0
exploration: ou
exploration_noise: {_default_: 0.2, pendulum: 0.1}
tau: {_default_: 0.001, pendulum: 0.01}
actor_lr_share: {_default_: 0.1, pendulum: 1.0}

_preset_:
  batch_size: 64
