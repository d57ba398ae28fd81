# @package agent
# What XQC, SimbaV2 and FlashSAC have in common.
n_critics: 2
n_target_critics: null
actor_value: min
head: categorical
project: weights
min_log_std: -10.0
alpha: 0.01
alpha_loss: alpha
target_entropy: auto
entropy_per_action: -0.5
decay_steps: 1_000_000
beta1: null
realign: false  # their first layers have no bias to take a shift

_preset_:
  extractor: dummy
  random_steps: 5_000
  steps: {pendulum: 5_000}
  eval_every: {pendulum: 1_000}
