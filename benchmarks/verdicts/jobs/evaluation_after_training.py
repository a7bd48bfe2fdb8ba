from common import evaluate, train

for _ in range(2000):
    train()
evaluate(200_000)
