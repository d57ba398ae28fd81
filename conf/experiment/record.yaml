# @package _global_
# The winner of record_search, on other seeds. `env=gym` gives every task the same settings.
name: record
study:
  overrides:
    - env=gym
    - env.id=Ant-v4,HalfCheetah-v4,Hopper-v4,Humanoid-v4,Walker2d-v4
    - seed=range(3)
    - precision=bfloat16
    - train.random_steps=5_000
    - train.steps=100_000
  baseline: sale
  arms:
    sale:
      name: SAC+SALE
      overrides: [agent=sac, extractor=sale]
    narrow:
      name: Narrow FlashSAC
      overrides: [agent=narrow_flashsac, extractor=dummy]
