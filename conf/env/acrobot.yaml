defaults: [cartpole, _self_]
id: Acrobot-v1
