from common import evaluate, train

for step in range(1, 3001):
    train()
    if step % 700 == 0:
        evaluate(50_000, batches=30)
