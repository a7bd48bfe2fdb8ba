from common import forward, train

samples = []
for _ in range(4000):
    train()
    samples.append(forward(8).detach())
