defaults: [shared/actor_critic, _self_]
_target_: ofenet_exp.agents.td3.TD3
n_critics: 2
policy_delay: 2
target_noise: 0.2
target_noise_clip: 0.5
exploration: gaussian
exploration_noise: 0.1
gamma: {_default_: 0.99, pendulum: 0.98}
tau: {_default_: 0.005, pendulum: 0.02}
actor_lr_share: 1.0

_preset_:
  steps: {pendulum: 7_500}
  eval_every: {pendulum: 1_250}
  log_every: {pendulum: 250}
  checkpoint_every: {pendulum: 2_500}
  hidden: [400, 300]
  batch_size: 100
  aux_batch_size: 256
  lr: 1.0e-3
