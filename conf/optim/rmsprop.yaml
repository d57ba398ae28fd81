_target_: torch.optim.RMSprop
lr: ${env.preset.lr}
alpha: 0.99
eps: 1.0e-5
momentum: 0.0
weight_decay: 0.0
