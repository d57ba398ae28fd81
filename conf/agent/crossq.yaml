defaults: [shared/actor_critic, shared/soft, _self_]
_target_: ofenet_exp.agents.crossq.CrossQ
actor: renormed
critic: renormed
critic_hidden: {_default_: [2048, 2048], pendulum: [128, 128]}
target: joint
policy_delay: 3
beta1: 0.5
alpha_loss: alpha
target_entropy: auto
realign: false

_preset_:
  steps: {pendulum: 5_000}
  eval_every: {pendulum: 1_000}
  random_steps: 5_000
  lr: 1.0e-3
