# conf/env/slider.yaml
id: slider:Slider-v0
preset:
  steps: 1_500
  random_steps: 500
  pretrain_steps: 200
  hidden: [32, 32]
  batch_size: 32
  lr: 1.0e-3
