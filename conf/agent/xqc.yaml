# XQC (Palenicek et al. 2025): batch norm, weights of unit length, and a categorical critic.
defaults: [redq, shared/categorical_sac, _self_]
actor: batch_normed
critic: batch_normed
critic_hidden: {_default_: [512, 512, 512, 512], pendulum: [64, 64]}
target: both
actor_statistics: every_update
utd: 2
policy_delay: 3
normalize_rewards: spread
gamma: {_default_: 0.995, pendulum: 0.975, dmc: 0.99}
final_lr_share: 0.1

_preset_:
  hidden: {_default_: [256, 256, 256, 256], pendulum: [64, 64]}
