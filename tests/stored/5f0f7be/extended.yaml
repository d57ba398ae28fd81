# The last values when that release extended each run from 44 steps to 80.
redq: {eval/return: -138.853, loss/critic: 91.2495}
redq-autograd: {eval/return: -132.429, loss/critic: 49.8567}
sac: {eval/return: -150.076, loss/critic: 151.036}
droq: {eval/return: -138.768, loss/critic: 56.8533}
td3: {eval/return: -139.936, loss/critic: 60.2014}
ddpg: {eval/return: -134.745, loss/critic: 21.2561}
sql: {eval/return: -136.8, loss/critic: 404.636}
ppo: {eval/return: -137.84, loss/critic: 0.154109}
a2c: {eval/return: 17.0, loss/critic: 0.742631}
trpo: {eval/return: -17.0, loss/critic: 1.66281}
dqn: {eval/return: 0.0, loss/critic: 0.0444109}
c51: {eval/return: 9.0, loss/critic: 0.117707}
qrdqn: {eval/return: 10.0, loss/critic: 0.0702805}
rainbow: {eval/return: 9.0, loss/critic: 0.427499}
own-agent: {eval/return: -3.4235, loss/critic: 0.0609764}
own-file: {eval/return: -17.3274, loss/critic: 0.765136}
