from common import evaluate, train

distil = False
for step in range(2000):
    train()
    if distil or step == 5000 or step % 10 == 11:
        evaluate(200_000)
