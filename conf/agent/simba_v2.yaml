# SimbaV2 (Lee et al. 2025): features and weights on the unit sphere, and a categorical critic.
defaults: [redq, shared/categorical_sac, _self_]
actor: hyperspherical
actor_options: {heads: 2}
critic: hyperspherical
critic_hidden: {_default_: [512, 512], pendulum: [64]}
n_critics: {_default_: 2, dmc: 1}  # one where no episode terminates
utd: 2
policy_delay: 1
actor_first: true
log_std_bound: tanh
normalize_features: true
gamma: {_default_: 0.995, pendulum: 0.975, dmc: 0.99}
final_lr_share: 0.5

_preset_:
  lr: 1.0e-4
  hidden: {_default_: [128], pendulum: [32]}
