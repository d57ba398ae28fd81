# In the papers' MuJoCo 2.0 every contact force reads zero. Humanoid-v4 has no way to leave them out.
defaults: [humanoid, _self_]
kwargs: {include_cfrc_ext_in_observation: false, contact_cost_weight: 0.0}
preset:
  first_sac_reward_scale: 20
