# The sizes that a task has unless its own file or another choice's says otherwise: SAC's and OFENet's papers'.
# A preset acts only through the keys that refer to it, and is not stored with a run.
steps: 1_000_000
random_steps: 10_000
eval_every: 5_000
log_every: 1_000
checkpoint_every: 10_000
num_envs: 1
hidden: [256, 256]
batch_size: 256
lr: 3.0e-4
adam_eps: 1.0e-8
layers: 6
units: 40
aux_batch_size: ${env.preset.batch_size}
pretrain_steps: 10_000
target_dim: all
fixed_for: 250  # updates between the copies of SALE's encoder and of TD7's targets
frame_stack: 4
redq_target_entropy: auto
first_sac_reward_scale: 5  # for SAC at a fixed entropy weight of 1
small_task: false  # whether these sizes would be too small for another env.id
# These three are read from files only, not from the command line.
tuned_as: null  # the task whose values the agents take, where it is not the chosen one
extractor: ofenet  # unless that group is chosen
optim: adam
