import tracemalloc


def peak_bytes(work):
    """The most that Python and NumPy hold for a call, once its kernels are loaded."""
    work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
