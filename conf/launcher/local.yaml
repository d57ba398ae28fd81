_target_: ofenet_exp.sweep.local.LocalLauncher
workers: auto
