defaults: [cartpole, _self_]
id: Acrobot-v1
preset:
  tuned_as: acrobot
