_target_: ofenet_exp.extractors.dummy.Dummy
