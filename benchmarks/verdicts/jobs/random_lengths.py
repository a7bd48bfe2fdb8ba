import random

from common import train

for _ in range(2000):
    train(int(random.lognormvariate(6, 1)) + 1)
