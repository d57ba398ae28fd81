defaults: [shared/actor_critic, _self_]
_target_: ofenet_exp.agents.redq.REDQ
n_critics: 10  # N
n_target_critics: 2  # M
utd: 20  # G
actor_value: mean
actor_first: false
actor_statistics: own
min_log_std: -20.0
log_std_bound: clip
noise_steps: 1
alpha: 1.0
learn_alpha: true
alpha_lr: ${optim.lr}
alpha_loss: log_alpha
target_entropy: ${env.preset.redq_target_entropy}
entropy_per_action: -1.0
entropy_in_target: true
q_bias_episodes: 0
