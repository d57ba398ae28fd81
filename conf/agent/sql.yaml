_target_: ofenet_exp.agents.sql.SoftQ
value_samples: 16
particles: 32
hidden: ${env.preset.hidden}
widen_to_match: null
pretrained: null
prior_data: null
prior_share: null
hindsight: none
realign: true
normalize_features: false
batch_size: ${env.preset.batch_size}
buffer_size: 1_000_000
gamma: {_default_: 0.99, pendulum: 0.98}
tau: {_default_: 1.0, pendulum: 0.02}
target_every: {_default_: 1_000, pendulum: 1}
n_step: 1
reward_scale: {_default_: 10.0, pendulum: 3.0}
actor_lr_share: {_default_: 0.1, pendulum: 0.3}

_preset_:
  steps: {pendulum: 5_000}
  eval_every: {pendulum: 1_250}
  log_every: {pendulum: 250}
  checkpoint_every: {pendulum: 2_500}
  hidden: [200, 200]
  batch_size: {_default_: 64, pendulum: 32}
  aux_batch_size: 256
  lr: {_default_: 1.0e-3, pendulum: 3.0e-3}
