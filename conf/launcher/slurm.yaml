# docs/slurm.md explains every key. Your cluster's file starts from this one, with `defaults: [slurm]`.
_target_: ofenet_exp.launchers.slurm.launcher.SlurmLauncher
wait: false
runs_per_job: 1

partition: null
account: null
qos: null
constraint: null
exclude: null
name: null
comment: null

# For each job. `auto` is one GPU, and the CPUs and memory that the job's runs need.
gpus_per_node: auto
gpus_per_task: null
gres: null
cpus_per_task: auto
cpus_per_gpu: null
mem_gb: auto
mem_per_cpu: null
mem_per_gpu: null

timeout_min: 60  # of one attempt; a run that needs longer is requeued
signal_delay_s: 120
max_num_timeout: 3  # requeues in a row without progress
array_parallelism: 256

setup: []
python: null
srun_args: []
additional_parameters: {}

# Accepted because files written for Hydra's submitit plugin have them.
nodes: 1
tasks_per_node: 1
stderr_to_stdout: true
submitit_folder: null
