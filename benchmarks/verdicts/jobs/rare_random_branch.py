import random

from common import evaluate, train

for _ in range(3000):
    train()
    if random.random() < 0.002:
        evaluate(200_000)
