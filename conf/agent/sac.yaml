defaults: [redq, _self_]
n_critics: 2
utd: 1
actor_value: min
target_entropy: auto

_preset_:
  steps: {pendulum: 7_500}
