defaults: [shared/on_policy, _self_]
_target_: ofenet_exp.agents.a2c.A2C
rollout_steps: {_default_: auto, pendulum: 16, cartpole: 16}
gamma: {pendulum: 0.95}
gae_lambda: {_default_: 1.0, pendulum: 0.8}
normalize_features: {pendulum: false}
normalize_reward: {cartpole: true}
entropy_weight: {_default_: 0.0, pendulum: 0.01, catch: 0.01, atari: 0.01}
value_weight: 0.5
max_grad_norm: 0.5
realign: true
decay_steps: {pendulum: "${env.preset.steps}", cartpole: "${env.preset.steps}", atari: "${env.preset.steps}"}

_preset_:
  optim: rmsprop
  steps: {pendulum: 500_000, cartpole: 100_000}
  num_envs: {_default_: 8, pendulum: 10, atari: 16}
  lr: {_default_: 7.0e-4, pendulum: 4.0e-3, cartpole: 2.0e-3, acrobot: 7.0e-4}
