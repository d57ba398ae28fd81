# RLPD (Ball et al. 2023): REDQ with layer norm, and half of each batch from agent.prior_data.
defaults: [redq, _self_]
layer_norm: true
target_entropy: auto
entropy_per_action: -0.5
prior_share: 0.5

_preset_:
  extractor: dummy
  random_steps: 5_000
