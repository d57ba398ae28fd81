# @package _global_
# The arms of `record` beside FlashSAC itself, for as long as FlashSAC's paper trains. It needs a cluster.
defaults: [record, _self_]
name: record_1m
study:
  overrides:
    - env=gym
    - env.id=Ant-v4,HalfCheetah-v4,Hopper-v4,Humanoid-v4,Walker2d-v4
    - seed=range(5)
    - train.random_steps=5_000
    - train.steps=1_000_000
  baseline: flashsac
  arms:
    flashsac:
      name: FlashSAC
      overrides: [agent=flashsac, extractor=dummy, train.random_steps=10_000]
