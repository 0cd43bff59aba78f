# Each kind of function that Cython writes, calling back into Python.
ctypedef fused number:
    int
    double

cdef class Shape:
    cdef measure(self, work):
        return [work()]

    def get_area(self, work):
        return [self.measure(work)]

    def corners(self, work):
        yield work()

    def sides(self, work):
        yield work()


def first(work):
    return [work()]


def scale(number by, work):
    return [work()]
