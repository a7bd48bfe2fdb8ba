from common import evaluate, forward, optimizer

updates = 0
for index in range(3000):
    forward().sum().backward()
    if (index + 1) % 8 == 0:
        optimizer.step()
        optimizer.zero_grad()
        updates += 1
        if updates % 300 == 0:
            evaluate(200_000)
