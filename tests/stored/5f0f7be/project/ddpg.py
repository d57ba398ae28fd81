# ddpg.py
import copy

import torch
from torch import nn

from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.interfaces import Agent, Fraction, Policy, Rate


def network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, outputs))


class TanhPolicy(Policy):
    def __init__(self, extractor, action_size):
        super().__init__(extractor, action_size=action_size)
        self.actor = network(extractor.state_size, action_size)

    def forward(self, obs):
        return self.actor(self.extractor.encode(obs)).tanh()


class DDPG(Agent):
    def __init__(self, setup, extractor, *, gamma: Fraction = 0.9, noise: Rate = 0.2):
        super().__init__()
        self.gamma, self.noise, self.device = gamma, noise, setup.device
        self.buffer = ReplayBuffer(setup, size=100_000)
        self.policy = TanhPolicy(extractor, setup.spaces.action_size)
        self.critic = network(extractor.state_action_size, 1)
        self.target = copy.deepcopy(self.critic)
        self.actor_optimizer = setup.optimizer(self.policy.actor.parameters())
        self.critic_optimizer = setup.optimizer(self.critic.parameters())

    @torch.no_grad()
    def act(self, obs):
        action = self.policy(torch.as_tensor(obs, device=self.device))
        return (action + self.noise * torch.randn_like(action)).clamp(-1, 1).cpu().numpy()

    def observe(self, transition):
        self.buffer.add(transition)

    def update_extractor(self):
        return self.extractor.update(self.buffer.sample(self.extractor.batch_size))

    def value(self, critic, obs, action):
        return critic(self.extractor.encode_action(self.extractor.encode(obs), action))[:, 0]

    def update(self):
        metrics = {}
        for _ in range(self.extractor.updates_per_step):
            metrics = self.update_extractor()
        obs, action, reward, next_obs, discount = self.buffer.sample(64, gamma=self.gamma)
        with torch.no_grad():
            target = reward + discount * self.value(self.target, next_obs, self.policy(next_obs))
        critic_loss = (self.value(self.critic, obs, action) - target).square().mean()
        self.critic_optimizer.minimize(critic_loss)
        actor_loss = -self.value(self.critic, obs, self.policy(obs)).mean()
        self.actor_optimizer.minimize(actor_loss)
        for slow, fast in zip(self.target.parameters(), self.critic.parameters()):
            slow.data.lerp_(fast.data, 0.01)
        return {**metrics, "loss/critic": critic_loss.detach(), "loss/actor": actor_loss.detach()}
