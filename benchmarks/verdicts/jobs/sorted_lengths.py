from common import train

for rows in list(range(100, 8100, 4)):
    train(rows)
