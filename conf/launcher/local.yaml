_target_: ofenet_exp.launchers.local.LocalLauncher
workers: auto
