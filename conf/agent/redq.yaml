defaults: [shared/actor_critic, shared/soft, _self_]
_target_: ofenet_exp.agents.redq.REDQ
n_critics: 10  # N
n_target_critics: 2  # M
utd: 20  # G
actor_value: mean
dropout: 0.0
layer_norm: false
tau: 0.005
learn_alpha: true
alpha_lr: ${optim.lr}
alpha_loss: log_alpha
target_entropy: ${env.preset.redq_target_entropy}
q_bias_episodes: 0
