import torch
from common import evaluate, train

critic = torch.nn.Linear(64, 1, device="cuda")
its_optimizer = torch.optim.Adam(critic.parameters())
for step in range(1, 1501):
    its_optimizer.zero_grad()
    critic(torch.empty(8, 64, device="cuda")).sum().backward()
    its_optimizer.step()
    train(9000 if step % 16 == 0 else 32)
evaluate(100)
