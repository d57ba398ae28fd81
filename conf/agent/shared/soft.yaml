# @package agent
# What the actor-critics with an entropy term have in common.
actor_first: false
actor_statistics: own
min_log_std: -20.0
log_std_bound: clip
noise_steps: 1
alpha: 1.0
entropy_per_action: -1.0
entropy_in_target: true
