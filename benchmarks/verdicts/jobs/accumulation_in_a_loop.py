from common import evaluate, forward, optimizer

for step in range(200):
    for _ in range(16):
        forward().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 90 == 89:
        evaluate(20_000)
