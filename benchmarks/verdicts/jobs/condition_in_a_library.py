import torch
from common import evaluate, optimizer, train

scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1200)
for _ in range(1500):
    train()
    scheduler.step()
    if scheduler.last_epoch == 1300:
        evaluate(200_000)
