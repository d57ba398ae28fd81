id: CartPole-v1
preset:
  tuned_as: cartpole
  small_task: true
  steps: 50_000
  random_steps: 1_000
  hidden: [64, 64]
  batch_size: 64
  lr: 1.0e-3
  layers: 2
  units: 16
  aux_batch_size: 64
  pretrain_steps: 1_000
