"""Maps a gigabyte, and touches up to so many MiB of it, ten a second. Answers how many so far."""
import mmap
import select
import sys

heap = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
mebibyte = bytes(1 << 20)
print("ready", flush=True)
while True:
    if heap.tell() >> 20 < int(sys.argv[1]):
        heap.write(mebibyte)
    if select.select([sys.stdin], [], [], 0.1)[0]:
        if not sys.stdin.readline():
            break
        print(heap.tell() >> 20, flush=True)
