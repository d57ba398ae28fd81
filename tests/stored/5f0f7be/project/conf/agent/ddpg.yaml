# conf/agent/ddpg.yaml
_target_: ddpg.DDPG
gamma: 0.9
noise: 0.2
