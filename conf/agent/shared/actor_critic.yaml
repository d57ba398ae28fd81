# @package agent
# What the agents that are made from parts have in common.
actor: mlp
actor_options: {}
critic: mlp
critic_options: {}
head: scalar
head_options: {}
hidden: ${env.preset.hidden}
widen_to_match: null
target: copy
target_value: min
batch_size: ${env.preset.batch_size}
buffer_size: 1_000_000
recency: null
gamma: 0.99
n_step: 1
reward_scale: 1.0
normalize_rewards: auto
normalize_features: false
realign: true
project: none
reset_every: null
decay: linear
final_lr_share: 0.02
