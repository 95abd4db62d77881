"""Operators in other processes: pickled, beside OpenMP, and at exit."""

import copy
import os
import pickle

import numpy as np
import pytest

import extattn
from cases import memories, normal
from programs import FROM_CHECKOUT, output_of

OPERATOR = """
import os, threading, time, numpy, extattn
w, x = numpy.ones((64, 64), "f"), numpy.ones((1, 4000, 64), "f")
"""


class Named(extattn.ExternalAttention):
    def __init__(self, name, mk, mv):
        super().__init__(mk, mv, norm="softmax", scale_by_tokens=True, gate_weight=mk[0])
        self.name = name


def through_pickle(protocol):
    return lambda op: pickle.loads(pickle.dumps(op, protocol))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, through_pickle(0), through_pickle(5)])
def test_a_copy_gives_the_same_bits_whatever_became_of_the_weights(random, clone):
    mk, mv = memories(random, 32, 32)
    qkv, out, x = normal(random, 96, 32), normal(random, 32, 32), normal(random, 2, 12, 32)
    operators = [
        Named("first", mk, mv),
        extattn.HybridAttention(
            mk, mv, qkv, out, sa_heads=2, over="grid", grid=(3, 4), precision="int8", threads=1
        ),
    ]
    for weight in (mk, mv, qkv, out):
        weight.fill(0)
    for op in operators:
        assert type(clone(op)) is type(op)
        np.testing.assert_array_equal(clone(op)(x), op(x))
    assert clone(operators[0]).name == "first"


def test_a_pickle_opens_in_a_new_process(random):
    op, x = extattn.ExternalAttention(*memories(random, 8, 4)), normal(random, 1, 5, 8)
    program = "import pickle, sys; op, x = pickle.loads(bytes.fromhex(sys.argv[1])); print(op(x))"
    found = output_of("-c", program, pickle.dumps((op, x)).hex(), env=FROM_CHECKOUT)
    assert found == f"{op(x)}\n"


@pytest.mark.parametrize("threads", [0, 2])
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "close"}, {"OMP_PLACES": "threads"}])
def test_openmps_binding_takes_no_cpu_from_the_workers(binding, threads):
    program = f"""{OPERATOR}
import ctypes
{{}}
before = set(os.listdir("/proc/self/task"))
op = extattn.ExternalAttention(w, w, threads={threads})
op(x)
workers = [int(each) for each in set(os.listdir("/proc/self/task")) - before]
end = time.time() + 5
while time.time() < end and any(len(os.sched_getaffinity(each)) == 1 for each in workers):
    time.sleep(0.01)
print(len(os.sched_getaffinity(0)), [sorted(os.sched_getaffinity(each)) for each in workers])
"""
    environment = FROM_CHECKOUT | {"OPENBLAS_NUM_THREADS": "1"}
    free = output_of("-c", program.format(""), env=environment)
    bound = output_of(
        "-c", program.format("ctypes.CDLL('libgomp.so.1')"), env=environment | binding
    )
    assert free.startswith(f"{len(os.sched_getaffinity(0))} ")
    assert bound == "1 " + free.partition(" ")[2]


@pytest.mark.parametrize(
    "call",
    [
        "op(x)",
        "op(Slow())",
        "op(x, active_slots=Slow())",
        "op(x.reshape(1, 64, 50, 80)[..., 1:], channels_first=True)",
        "classifier(pixels)",
    ],
)
def test_python_exits_cleanly_with_a_daemon_thread_inside_a_call(call):
    program = f"""{OPERATOR}
op, classifier = extattn.ExternalAttention(w, w), extattn.Classifier()
pixels = numpy.zeros((32, 32, 3), "B")

class Slow:
    def __array__(self, *_, **__):
        time.sleep(0.001)
        return numpy.array([3])

    def __dlpack__(self, **options):
        time.sleep(0.001)
        return x.__dlpack__(**options)

def serve(ready):
    while True:
        {call}
        ready.set()

for ready in (threading.Event(), threading.Event(), threading.Event()):
    threading.Thread(target=serve, args=(ready,), daemon=True).start()
    print(ready.wait(20))
"""
    assert output_of("-c", program, env=FROM_CHECKOUT, timeout=90) == "True\n" * 3
