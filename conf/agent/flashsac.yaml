# FlashSAC, with its settings for MuJoCo: residual networks under batch norm, and noise that is held.
defaults: [redq, shared/categorical_sac, _self_]
actor: residual
actor_options: {norm: batch}
critic: residual
critic_options: {norm: batch}
critic_hidden: {_default_: [256, 256], pendulum: [64]}
target: both
project: weights_and_norms
utd: 1
policy_delay: 2
actor_first: true
actor_statistics: joint
log_std_bound: tanh
noise_steps: 16
entropy_per_action: -0.478
tau: 0.01
decay: cosine
final_lr_share: 0.5

_preset_:
  batch_size: 512
  aux_batch_size: 256
  random_steps: 10_000
  hidden: {_default_: [128, 128], pendulum: [32]}
