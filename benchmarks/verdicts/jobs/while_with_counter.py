from common import evaluate, train

step = 0
while True:
    if step % 900 == 0 and step > 0:
        evaluate(200_000)
    train()
    step += 1
    if step > 2000:
        break
