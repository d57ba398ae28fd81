# @package _global_
# The OFENet paper's ablations, on Ant.
name: paper_ablations
study:
  overrides:
    - env=ant
    - agent=sac
    - seed=range(5)
  baseline: ofenet
  arms:
    ofenet:
      name: SAC+OFENet
      overrides: [extractor=ofenet]
    plain:
      name: SAC
      overrides: [extractor=dummy]
    no_batch_norm:
      name: SAC+OFENet no BN
      overrides: [extractor=ofenet, extractor.batch_norm=false]
    frozen:
      name: SAC+OFENet frozen
      overrides: [extractor=ofenet, extractor.updates_per_step=0]
    no_aux:
      name: SAC+OFENet no aux
      overrides: [extractor=ofenet, extractor.aux_loss=false]
    same_parameters:
      name: SAC same parameters
      overrides: [extractor=dummy, agent.widen_to_match=ofenet]
    mlp:
      name: SAC+OFENet MLP
      overrides: [extractor=ofenet, extractor.block=mlp]
    resnet:
      name: SAC+OFENet ResNet
      overrides: [extractor=ofenet, extractor.block=resnet]
    fixed_alpha:
      name: SAC+OFENet fixed alpha
      overrides: [extractor=ofenet, agent.learn_alpha=false, agent.alpha=0.2]
    units:
      name: SAC+OFENet resized
      overrides:
        - extractor=ofenet
        - extractor.units=5,10,20,80
