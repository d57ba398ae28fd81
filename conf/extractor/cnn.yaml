_target_: ofenet_exp.extractors.cnn.CNN
frame_stack: ${env.preset.frame_stack}
convolutions: auto  # or a list of [channels, kernel, stride]
channels: auto
brightest: auto
