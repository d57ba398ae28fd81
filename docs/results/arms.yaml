baseline: SAC
arms:
  SAC:
  SAC+OFENet:
  optim.lr=0.001: SAC lr 1e-3
  SAC+OFENet no BN:
  SAC+OFENet ReLU:
  SAC+OFENet target_dim=8:
  REDQ:
  REDQ+OFENet:
  REDQ+OFENet no BN:
