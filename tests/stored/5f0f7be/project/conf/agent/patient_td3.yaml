# conf/agent/patient_td3.yaml
defaults: [td3, _self_]
policy_delay: 4
gamma: {_default_: 0.995, slider: 0.9}  # by the choice of env; td3's value for pendulum stays
_preset_:
  steps: {slider: 3_000}  # wins over the task's file
  lr: 5.0e-4  # only where the task's file has none
