# Any game: env=atari env.id=ALE/Breakout-v5. A step is four frames, so this is the papers' 200M frames.
id: ALE/Pong-v5
preset:
  tuned_as: atari
  extractor: cnn
  steps: 50_000_000
  eval_every: 250_000
  log_every: 10_000
  checkpoint_every: 100_000
  hidden: [512]
