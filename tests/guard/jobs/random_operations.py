"""Prints the results of seeded random file operations in the working directory, then the tree.

Usage: random_operations.py SEED COUNT [raw]. With ``raw`` they bypass the interposed libc.
"""

import ctypes
import errno
import os
import random
import shutil
import stat
import sys

if sys.argv[3:] == ["raw"]:
    # Python's subprocess and exec would put the interposer back; libc's own execve does not.
    libc = ctypes.CDLL("libc.so.6")
    words = [os.fsencode(word) for word in (sys.executable, "-S", *sys.argv[:3])]
    libc.execve(words[0], (ctypes.c_char_p * 6)(*words, None), (ctypes.c_char_p * 1)(None))
    sys.exit("cannot run again")

generator = random.Random(int(sys.argv[1]))
NAMES = "abc"


def any_path():
    parts = generator.choices(NAMES, k=generator.choice([1, 2, 2, 3, 3]))
    # A name that is always a real folder keeps ".." inside the tree.
    prefix = generator.choice(["", "", "", "./", "fixed/../"])
    return prefix + "/".join(parts) + generator.choice([""] * 15 + ["/"])


def write(path, mode):
    with open(path, mode) as file:
        file.write(str(generator.random()))


def read(path):
    with open(path) as file:
        return file.read()


def describe(path, follow=False):
    status = os.stat(path, follow_symlinks=follow)
    return stat.filemode(status.st_mode), None if stat.S_ISDIR(status.st_mode) else status.st_size


def through_parent(path):
    parent, name = os.path.split(os.path.normpath(path))
    directory = os.open(parent or ".", os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.close(os.open(name, os.O_WRONLY | os.O_CREAT, 0o644, dir_fd=directory))
        return sorted(os.listdir(directory))
    finally:
        os.close(directory)


def symlink(path):
    os.symlink("/".join(generator.choices(NAMES, k=generator.choice([1, 2]))), path)


def rename(path):
    # Kernels differ in which error comes first when a file's name ends in a slash.
    os.rename(path.rstrip("/"), any_path().rstrip("/"))


def remove_tree(path):
    shutil.rmtree(path.rstrip("/"))


OPERATIONS = [
    ("write", lambda path: write(path, generator.choice(["w", "a", "x", "r+"]))),
    ("read", read),
    ("lstat", describe),
    ("stat", lambda path: describe(path, follow=True)),
    ("list", lambda path: sorted((e.name, e.is_symlink(), e.is_file()) for e in os.scandir(path))),
    ("readlink", os.readlink),
    ("openat", through_parent),
    ("truncate", lambda path: os.truncate(path, generator.randrange(4))),
    ("chmod", lambda path: os.chmod(path, generator.choice([0o700, 0o750, 0o755]))),
    ("link", lambda path: os.link(path, any_path(), follow_symlinks=False)),
    ("symlink", symlink),
    ("rmdir", os.rmdir),
    ("rmtree", remove_tree),
    *[("unlink", os.unlink)] * 2,
    *[("mkdir", os.mkdir)] * 4,
    *[("rename", rename)] * 5,
]

for _ in range(int(sys.argv[2])):
    name, operation = generator.choice(OPERATIONS)
    path = any_path()
    try:
        result = operation(path)
    except OSError as error:
        result = errno.errorcode.get(error.errno)
    print(name, path, result)

for parent, folders, files in os.walk("."):
    folders.sort()
    for path in (os.path.join(parent, name) for name in folders + sorted(files)):
        print(path, describe(path), os.path.isfile(path) and read(path))
