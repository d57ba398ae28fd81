_target_: ofenet_exp.agents.crossq.CrossQ
hidden: ${env.preset.hidden}  # the actor's
critic_hidden: {_default_: [2048, 2048], pendulum: [128, 128]}
widen_to_match: null
normalize_features: false
policy_delay: 3
beta1: 0.5
batch_size: ${env.preset.batch_size}
buffer_size: 1_000_000
gamma: 0.99
n_step: 1
recency: null
reset_every: null
reward_scale: 1.0
alpha: 1.0
alpha_loss: alpha
target_entropy: auto

_preset_:
  steps: {pendulum: 5_000}
  eval_every: {pendulum: 1_000}
  random_steps: 5_000
  lr: 1.0e-3
