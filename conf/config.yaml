# docs/configuration.md explains every key.
defaults:
  - _self_
  - env: pendulum
  - agent: redq
  - extractor: ofenet
  - optim: adam
  - launcher: local
  - experiment: null

root: multirun
name: default
seed: 0
device: auto
threads: 1
backend: auto
precision: float32
deterministic: true
tf32: false
dry_run: false
rerun: none
edits: ask

train:
  steps: ${env.preset.steps}
  random_steps: ${env.preset.random_steps}
  eval_every: ${env.preset.eval_every}
  eval_episodes: 10
  eval_actions: deterministic
  log_every: ${env.preset.log_every}
  checkpoint_every: ${env.preset.checkpoint_every}

wandb:
  mode: auto
  project: ofenet-exp
  entity: null
  tags: ${oc.env:WANDB_TAGS,null}
  notes: ${oc.env:WANDB_NOTES,null}
tensorboard: false

env:
  id: ???
  kwargs: {}
  eval_kwargs: {}
  wrappers: []
  train_wrappers: []
  success: last
  replace_limit: auto
  action_repeat: 1
  action_masks: auto
  isolation: auto
  name: null
  num_envs: ${env.preset.num_envs}
  preset: {}  # preset.yaml has the keys
