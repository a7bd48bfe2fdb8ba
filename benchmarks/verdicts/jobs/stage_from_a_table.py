from common import train

schedule = [64, 4096, 200_000, 128]
for step in range(2000):
    train(schedule[step // 500])
