# @package agent
# What the on-policy agents have in common.
gamma: {_default_: 0.99, pendulum: 0.9, catch: 0.9, mountaincar: 0.998}
hidden: ${env.preset.hidden}
widen_to_match: null
pretrained: null
normalize_features: {_default_: true, cartpole: false, catch: false, atari: false}
normalize_reward: {_default_: true, cartpole: false, catch: false, atari: false}
reward_scale: 1.0
reward_clip: {_default_: null, atari: 1.0}
decay_steps: {_default_: null}
icm: false
icm_bonus: 0.02
buffer_size: 1_000_000

_preset_:
  steps: {pendulum: 100_000, cartpole: 60_000, acrobot: 100_000, mountaincar: 80_000, catch: 100_000,
          atari: 10_000_000}
  random_steps: {atari: 0}
  eval_every: {pendulum: 2_500, cartpole: 10_000, acrobot: 10_000, mountaincar: 20_000, catch: 10_000}
  log_every: {pendulum: 2_500}
  checkpoint_every: {pendulum: 10_000}
  hidden: [64, 64]
  aux_batch_size: 256
  adam_eps: 1.0e-5
