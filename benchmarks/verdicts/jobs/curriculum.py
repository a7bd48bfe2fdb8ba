from common import train

for step in range(2000):
    train(min(32 << step // 150, 20_000))
