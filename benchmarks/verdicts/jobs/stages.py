from common import train

for rows, steps in ((32, 700), (1024, 700), (30_000, 300)):
    for _ in range(steps):
        train(rows)
