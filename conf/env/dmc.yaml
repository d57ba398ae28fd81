# Any task of the DeepMind Control Suite: env=dmc env.id=dm_control/cheetah-run-v0
id: dm_control/cartpole-swingup-v0
kwargs:
  max_episode_steps: 1_000  # the suite's own length, which Shimmy does not declare
preset:
  steps: 500_000
