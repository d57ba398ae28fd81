defaults: [shared/on_policy, _self_]
_target_: ofenet_exp.agents.ppo.PPO  # on a PettingZoo task, mappo.IndependentPPO takes its place
rollout_steps: {_default_: 2048, pendulum: 256, cartpole: 32, acrobot: 128, catch: 32, atari: 128,
  pettingzoo: 128, spread: 100}
gamma: {pendulum: 0.95, cartpole: 0.98, spread: 0.93}
gae_lambda: {_default_: 0.95, pendulum: 0.8, cartpole: 0.8, pettingzoo: 0.8, spread: 0.7}
clip: {_default_: 0.2, atari: 0.1}
epochs: {_default_: 10, cartpole: 20, catch: 4, atari: 3, pettingzoo: 4, spread: 4}
batch_size: ${env.preset.batch_size}
entropy_weight: {_default_: 0.0, pendulum: 0.02, catch: 0.01, atari: 0.01, pettingzoo: 0.01, spread: 0.01}
value_weight: {_default_: 0.5, atari: 1.0}
max_grad_norm: 0.5
features_first: false  # not for several agents
decay_steps: {pendulum: "${env.preset.steps}", cartpole: "${env.preset.steps}", atari: "${env.preset.steps}",
  spread: 750_000}

_preset_:
  num_envs: {pendulum: 4, cartpole: 8, acrobot: 8, catch: 8, atari: 8}
  batch_size: {_default_: 64, pendulum: 256, cartpole: 256, acrobot: 256, atari: 256}
  lr: {atari: 2.5e-4}
