# The values for ant_maze are the paper's.
_target_: ofenet_exp.agents.hiro.HIRO
# auto is achieved_goal. Otherwise keys of the observation, numbers of its entries, or all.
subgoal: {_default_: auto, ant_maze: [achieved_goal, pose]}
subgoal_limit: {_default_: auto, ant_maze: [10, 10, 0.5, 1, 1, 1, 1, 0.5, 0.3, 0.5, 0.3, 0.5, 0.3, 0.5, 0.3]}
task_goal: auto  # desired_goal, which the worker does not see
horizon: 10
correction: true
manager_every: {_default_: 5, ant_maze: 10}
worker_every: {_default_: 1, point_maze: 5}
manager_noise: {_default_: 0.5, ant_maze: 0.1}
worker_noise: {_default_: 0.2, ant_maze: 0.033}
manager_entropy: 0.0
worker_entropy: 0.0
gamma: {_default_: 0.95, ant_maze: 0.99}
worker_gamma: {_default_: 0.9, ant_maze: 0.99}
reward_scale: {_default_: auto, ant_maze: 0.1}
hidden: ${env.preset.hidden}
widen_to_match: null
pretrained: null
realign: true
normalize_features: {_default_: true, ant_maze: false}
batch_size: ${env.preset.batch_size}
buffer_size: 200_000
tau: {_default_: 0.02, ant_maze: 0.005}
actor_lr_share: {_default_: 1.0, ant_maze: 0.1}

_preset_:
  extractor: dummy  # with OFENet, it often misses a detour
  hidden: [300, 300]
  batch_size: 100
  aux_batch_size: 256
  lr: 1.0e-3
