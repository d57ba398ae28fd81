defaults: [ppo, _self_]
_target_: bold.Bold
