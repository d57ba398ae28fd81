_target_: ofenet_exp.agents.redq.REDQ
n_critics: 10  # N
n_target_critics: 2  # M
utd: 20  # G
actor_value: mean
hidden: ${env.preset.hidden}
widen_to_match: null
realign: true
normalize_features: false
dropout: 0.0
layer_norm: false
batch_size: ${env.preset.batch_size}
buffer_size: 1_000_000
gamma: 0.99
tau: 0.005
n_step: 1
recency: null
reset_every: null
reward_scale: 1.0
alpha: 1.0
learn_alpha: true
alpha_lr: ${optim.lr}
target_entropy: ${env.preset.redq_target_entropy}
q_bias_episodes: 0
