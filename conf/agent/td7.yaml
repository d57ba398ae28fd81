_target_: ofenet_exp.agents.td7.TD7
policy_delay: 2
target_every: ${env.preset.fixed_for}
target_noise: 0.2
target_noise_clip: 0.5
exploration_noise: 0.1
priority_exponent: 0.4
least_slope: auto
checkpoints: {_default_: true, pendulum: false}  # there, a lucky start sets a record that no policy beats
assessment_episodes: 20
long_assessments_after: 750_000
hidden: ${env.preset.hidden}
widen_to_match: null
pretrained: null
prior_data: null
prior_share: null
hindsight: none
normalize_features: false
batch_size: ${env.preset.batch_size}
buffer_size: 1_000_000
gamma: {_default_: 0.99, pendulum: 0.98}
reward_scale: 1.0

_preset_:
  extractor: sale
  steps: {pendulum: 7_500}
  eval_every: {pendulum: 1_250}
  log_every: {pendulum: 250}
  checkpoint_every: {pendulum: 2_500}
  random_steps: 25_000
