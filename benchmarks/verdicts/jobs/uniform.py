import sys

from common import train

for _ in range(int(sys.argv[1]) if sys.argv[1:] else 2000):
    train()
