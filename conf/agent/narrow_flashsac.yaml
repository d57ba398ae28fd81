# FlashSAC at half its batch and its critics' width, with a scalar head and twice the updates.
defaults: [flashsac, _self_]
critic_hidden: {_default_: [128, 128], pendulum: [64]}
head: scalar
normalize_rewards: bounded  # weights of unit length bound a scalar critic's values too
utd: 2

_preset_:
  batch_size: 256
  random_steps: 5_000
  steps: {pendulum: 8_000}
