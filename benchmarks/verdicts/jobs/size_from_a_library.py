import zlib

from common import train

for step in range(1500):
    train(100 + zlib.crc32(str(step).encode()) % 3000)
