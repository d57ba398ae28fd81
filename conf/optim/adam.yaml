_target_: torch.optim.Adam
lr: ${env.preset.lr}
betas: [0.9, 0.999]
eps: ${env.preset.adam_eps}
weight_decay: 0.0
