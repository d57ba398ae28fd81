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
dry_run: false
rerun: none

train:
  steps: ${env.preset.steps}
  random_steps: ${env.preset.random_steps}
  eval_every: ${env.preset.eval_every}
  eval_episodes: 10
  log_every: ${env.preset.log_every}
  checkpoint_every: ${env.preset.checkpoint_every}

wandb:
  mode: auto
  project: ofenet-exp
  entity: null
tensorboard: false

# The papers' sizes, for whatever an environment's file leaves out.
# A preset acts only through the keys that refer to it, and is not stored with a run.
env:
  id: ???
  kwargs: {}
  num_envs: 1
  preset:
    steps: 1_000_000
    random_steps: 10_000
    eval_every: 5_000
    log_every: 1_000
    checkpoint_every: 10_000
    hidden: [256, 256]
    batch_size: 256
    lr: 3.0e-4
    layers: 6
    units: 40
    pretrain_steps: 10_000
    target_dim: all
    redq_target_entropy: auto
