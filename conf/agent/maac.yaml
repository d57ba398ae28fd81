defaults: [shared/on_policy, _self_]
_target_: ofenet_exp.agents.maac.MAAC
rollout_steps: {_default_: 20, spread: 10}
gamma: {spread: 0.93}
gae_lambda: {_default_: 0.8, spread: 0.7}
epochs: 3  # the critic's; the actor takes one step on each rollout
batch_size: ${env.preset.batch_size}
# With ReLU, small steps mostly push every state's action the same way, until it sticks at a bound.
tanh_actor: {_default_: true, spread: false}
entropy_weight: 0.01
max_grad_norm: 0.5
decay_steps: {spread: 750_000}

_preset_:
  batch_size: {spread: 240}
