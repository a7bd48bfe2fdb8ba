import random

from common import train

lengths = [random.randint(50, 400) for _ in range(2000)]
lengths[1700] = 200_000
for rows in lengths:
    train(rows)
