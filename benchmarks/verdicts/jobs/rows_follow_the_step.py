from common import train

for step in range(3000):
    train(1000 + 50 * step)
