_target_: torch.optim.SGD
lr: ${env.preset.lr}
momentum: 0.9
weight_decay: 0.0
