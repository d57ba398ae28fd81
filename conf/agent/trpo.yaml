defaults: [shared/on_policy, _self_]
_target_: ofenet_exp.agents.trpo.TRPO
rollout_steps: {_default_: 5_000, pendulum: 256, cartpole: 128, acrobot: 128, mountaincar: 256, catch: 128, atari: 512}
gae_lambda: {_default_: 0.97, cartpole: 0.98}
max_kl: 0.01
cg_iterations: 10
damping: {_default_: 0.1, cartpole: 1.0e-3}
epochs: {_default_: 5, cartpole: 10}
batch_size: ${env.preset.batch_size}
realign: true
decay_steps: {pendulum: "${env.preset.steps}", cartpole: "${env.preset.steps}"}

_preset_:
  num_envs: {pendulum: 4, cartpole: 8, acrobot: 8, mountaincar: 8, catch: 8, atari: 8}
  batch_size: 128
  lr: {_default_: 1.0e-3, atari: 1.0e-4}
