# Any Gymnasium environment, at the papers' sizes: env=gym env.id=module:Id-v0
id: ???
