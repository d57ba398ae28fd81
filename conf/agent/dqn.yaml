_target_: ofenet_exp.agents.dqn.DQN
double: false
dueling: false
noisy: false
last_activation: {_default_: auto, atari: relu}
n_step: {_default_: 1, cartpole: 4}  # with one step, it finds the balance and loses it again
prioritized: false
priority_exponent: 0.5
priority_correction: 0.4
correction_steps: ${env.preset.steps}
final_epsilon: {_default_: 0.05, atari: 0.1}
epsilon_steps: {_default_: 100_000, cartpole: 8_000, acrobot: 8_000, catch: 5_000, atari: 1_000_000}
train_every: 4
updates: 1
target_every: {_default_: 1_000, cartpole: 500, acrobot: 100, catch: 100, atari: 40_000}
hidden: ${env.preset.hidden}
widen_to_match: null
pretrained: null
prior_data: null
prior_share: null
hindsight: none
realign: true
normalize_features: false
batch_size: ${env.preset.batch_size}
buffer_size: 1_000_000
gamma: {_default_: 0.99, catch: 0.9}
reward_scale: {_default_: 1.0, cartpole: 0.05}  # or the Huber loss takes a fall for an outlier
reward_clip: {_default_: null, atari: 1.0}
max_grad_norm: 10.0
decay_steps: {_default_: null, cartpole: "${env.preset.steps}", acrobot: "${env.preset.steps}"}

_preset_:
  extractor: dummy  # with OFENet and one-step returns, it often loses the policy that it found
  random_steps: {atari: 50_000}
  batch_size: {_default_: 64, atari: 32}
  aux_batch_size: 256
  lr: {cartpole: 2.3e-3, atari: 6.25e-5}
  adam_eps: {atari: 1.5e-4}
