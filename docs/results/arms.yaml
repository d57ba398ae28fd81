baseline: SAC
arms:
  extractor=dummy: SAC
  extractor=ofenet: SAC+OFENet
  extractor=dummy optim.lr=0.001: SAC lr 1e-3
