from common import forward, train

for _ in range(2):
    for _ in range(500):
        train()
    total = 0
    for _ in range(300):
        total += forward(512).square().mean()
