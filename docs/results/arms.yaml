baseline: SAC
arms:
  SAC:
  SAC+OFENet:
  SAC lr 1e-3:
  SAC+OFENet lr 1e-3:
  SAC+OFENet no BN:
  SAC+OFENet ReLU:
  SAC+OFENet target_dim=8:
  REDQ:
  REDQ+OFENet:
  REDQ+OFENet no BN:
