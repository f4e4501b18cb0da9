"""A jitted function follows the names that it captures, as the plain one does."""

import collections
import functools
import threading
import types

import pytest

import jitfuse as jf

SCRIPT = """
import types, jitfuse as jf
w, scale, traces, shape = jf.ones(2), 2.0, [], 0
params, model = {"w": [jf.ones(2)]}, types.SimpleNamespace(w=jf.ones(2), training=True)
def helper(x): return x * scale
def function(x):
    traces.append(x.shape)
    terms = [helper(x) * w for _ in range(1)]
    return jf.sum(terms[0] * params["w"][0] * model.w * (3 if model.training else 5))
"""

CHANGES = [
    "w = w * 7",
    "scale = 4.0",
    "params['w'][0] = jf.zeros(2)",
    "params = {'w': [jf.full(2, 3.0)]}",
    "model.w = model.w + 1",
    "model.training = False",
    "def helper(x): return x - 9",
]


@pytest.mark.parametrize("wrap", [lambda f: f, jf.grad, jf.jit, functools.partial])
def test_a_global_that_is_bound_anew(wrap):
    names = {}
    exec(SCRIPT, names)
    plain, x = wrap(names["function"]), jf.ones(2)
    jitted, expected = jf.jit(plain), plain if wrap is jf.grad else names["function"]
    for change in ["", *reversed(CHANGES)]:
        exec(change, names)
        wanted = expected(x).tolist()
        before = len(names["traces"])
        assert [jitted(x).tolist(), jitted(x).tolist()] == [wanted] * 2, change
        assert len(names["traces"]) - before <= 1, change


def test_what_it_does_not_read_or_changes_itself_traces_nothing():
    names = {}
    exec(SCRIPT, names)
    jitted = jf.jit(names["function"])
    for step in range(3):
        names["shape"] = step  # The function reads an attribute of that name.
        names["w"] += 1
        assert [float(jitted(jf.ones(2))), float(jitted(jf.ones(1)))] == [12 * (step + 2)] * 2
    assert names["traces"] == [(2,), (1,)]


def test_enclosed_names_and_defaults():
    w, options, table = jf.ones(2), types.SimpleNamespace(power=1), {}
    jitted = jf.jit(lambda x, table=table: (x * w + table.get("bias", 0)) ** options.power)
    x = jf.ones(2)
    assert jitted(x).tolist() == [1, 1]
    w = jf.full(2, 2.0)
    assert jitted(x).tolist() == [2, 2]
    options.power = 2
    assert jitted(x).tolist() == [4, 4]
    table["bias"] = 1
    assert jitted(x).tolist() == [9, 9]


def test_a_name_that_has_no_value_yet():
    jitted = jf.jit(lambda x, late: x + later if late else x + 1)
    assert jitted(jf.ones(1), False).tolist() == [2]
    later = 5
    assert jitted(jf.ones(1), True).tolist() == [6]


PRELUDE = """
import collections, contextlib, dataclasses, functools, logging.handlers, operator, threading, types
import queue, weakref, numpy as np, jitfuse as jf
s = 2
class Model:
    rate = 2
    def __init__(self): self.s, self.steps = 2, 0; self.reset()
    def __repr__(self): return "{} losses".format(len(self.losses))
    def reset(self): self.losses = []
    def scaled(self, x): return x * self.s
    def by_global(self, x): return x * s
    @property
    def doubled(self): return 2 * self.s
    @functools.cached_property
    def lazy(self): return 1
m = Model()
def helper(x): return x * s
feed = dataclasses.make_dataclass('Feed', ['batches', 'steps'])(queue.Queue(), helper)
"""

# What defines `f`, and then changes that it must see in turn.
REACHED = {
    "a jitfuse function": ["g = jf.tanh; f = lambda x: g(x)", "g = jf.nn.relu", "g = jf.exp"],
    "a built-in": ["g = operator.add; f = lambda x: g(x, 3)", "g = operator.mul"],
    "a class": ["t = np.float32; f = lambda x: x.astype(t) / 3", "t = np.float64", "t = np.half"],
    "a gradient": ["g = jf.grad(jf.sum); f = lambda x: g(x)", "g = jf.grad(jf.mean)"],
    "a lazy item": ["c = {}; f = lambda x: x * c.setdefault(0, 2)", "c[0] = 5", "c.clear()"],
    "a default item": ["c = collections.defaultdict(int); f = lambda x: x * c[0]", "c[0] = 5"],
    "a lazy global": [
        "s = None\ndef f(x):\n global s\n s = s or 2\n return x * s",
        *["s = 5", "s = None", "s = 7"],
    ],
    "a shadow": ["f = lambda x: x * m.lazy * m.rate", "m.rate = 7", "m.lazy = 3"],
    "a method in a list": ["gs = [m.scaled]; f = lambda x: gs[0](x)", "m.s = 5"],
    "a function in a list": ["gs = [helper]; f = lambda x: gs[0](x)", "s = 5"],
    "a function as a default": ["f = lambda x, g=helper: g(x)", "s = 5"],
    "a partial": ["m.g = functools.partial(Model.scaled, m); f = lambda x: m.g(x)", "m.s = 5"],
    "a method's globals": ["f = m.by_global", "s = 5"],
    "a property": ["f = lambda x: x * m.doubled", "m.s = 5"],
    "a class's attribute": ["f = lambda x: x * Model.rate", "Model.rate = 5"],
    "a replaced method": ["f = lambda x: m.scaled(x)", "Model.scaled = lambda self, x: -x"],
    "a module": ["c = types.ModuleType('config'); c.k = 2; f = lambda x: x * c.k", "c.k = 5"],
    "a module by getattr": [
        "c = types.ModuleType('config'); f = lambda x: x * getattr(c, 'k', 2)",
        *["c.k = 5", "c.k = 7"],
    ],
    "a module with a standard name": [
        "c = types.ModuleType('wave'); c.__file__, c.k = '/home/wave.py', 2; f = lambda x: x * c.k",
        "c.k = 5",
    ],
    "its installed package under python -m": [
        "__name__, __package__, __file__ = '__main__', 'app', '/site-packages/app/train.py'\n"
        "c = types.ModuleType('app.config'); c.__file__, c.k = '/site-packages/app/config.py', 2\n"
        "f = lambda x: x * c.k",
        "c.k = 5",
    ],
    "its installed package under another's decorator": [
        "other = {'__name__': 'other', '__file__': '/site-packages/other.py', 't': functools}\n"
        "exec('def wrap(g): return t.wraps(g)(lambda x: g(x))', other)\n"
        "__file__ = '/site-packages/script.py'; f = other['wrap'](helper)",
        "s = 5",
    ],
    "a metaclass": [
        "class Meta(type):\n def __call__(kind): return m\n"
        " def __getattr__(kind, name): return {'k': s}[name]\n"
        "class C(metaclass=Meta): pass\nf = lambda x: x * C().s * C.k",
        *["m.s = 5", "s = 7"],
    ],
    "a kind of property": [
        "class Lazy(property): pass\nModel.k = Lazy(lambda self: self.s); f = lambda x: x * m.k",
        "m.s = 5",
    ],
    "a constructor": [
        "class C:\n def __init__(self): self.k = s\nf = lambda x: x * C().k",
        "s = 5",
    ],
    "a constructor of its own type": [
        "class C:\n def __init__(self): self.k = s\nc = C(); f = lambda x: x * type(c)().k",
        "s = 5",
    ],
    "a class method's constructor": [
        "class C:\n def __init__(self): self.k = s\n make = classmethod(lambda kind: kind())\n"
        "c = C(); f = lambda x: x * c.make().k",
        "s = 5",
    ],
    "a weak set": ["c = weakref.WeakSet([m]); f = lambda x: x * len(c)", "del m"],
    "a view of a dict": [
        "c = {0: 2}; view = types.MappingProxyType(c); f = lambda x: x * view[0]",
        "c[0] = 5",
    ],
    "an exchange of attributes": ["f = lambda x: x * m.rate", "del m.steps; m.rate = 5"],
    "errstate": ["g = np.errstate(all='ignore')(helper); f = lambda x: g(x)", "s = 5"],
    "singledispatch": ["g = functools.singledispatch(helper); f = lambda x: g(x)", "s = 5"],
    "a list's attribute": [
        "class Layers(list): pass\nc = Layers([2]); c.k = 3; f = lambda x: x * c.k * c[0]",
        *["c.k = 5", "c[0] = 7"],
    ],
    "a deque": ["c = collections.deque([2], 1); f = lambda x: x * c[0]", "c.append(5)"],
    "a set": ["c = {1}; f = lambda x: x * (2 in c)", "c.add(2)"],
    "an order": [
        "c = collections.OrderedDict(a=2, b=3); f = lambda x: x * next(iter(c.values()))",
        "c.move_to_end('a')",
    ],
    "a dict's method": ["c = {0: 2}; get = c.get; f = lambda x: x * get(0)", "c[0] = 5"],
    "a function's attribute": ["helper.k = 2; f = lambda x: x * helper.k", "helper.k = 5"],
    "an empty slot": [
        "class C: __slots__ = ['k']\nc = C(); f = lambda x: x * getattr(c, 'k', 2)",
        *["c.k = 5", "del c.k"],
    ],
    "a computed name": ["name = 's'; f = lambda x: x * getattr(m, name)", "m.s = 5"],
    "a getter": ["get = operator.attrgetter('s'); f = lambda x: x * get(m)", "m.s = 5"],
    "vars": ["f = lambda x: x * vars(m)['s']", "m.s = 5"],
    "a pattern": ["def f(x):\n match m:\n  case Model(s=k): return x * k", "m.s = 5"],
    "a dataclass": [
        "c = dataclasses.make_dataclass('C', ['k'], repr=False, eq=False)(2)\n"
        "f = lambda x: x * dataclasses.astuple(c)[0]",
        "c.k = 5",
    ],
    "a new table": ["f = m.scaled", "m.__dict__ = {'s': 5}"],
    "a proxy": ["p = weakref.proxy(m); f = lambda x: p.scaled(x)", "m.s = 5"],
    "a dead proxy": ["p = weakref.proxy(Model()); f = lambda x, p=p: x * s", "s = 5"],
    "a wrapper": [
        "class C:\n __slots__ = ['d']\n def __getattr__(self, name): return self.d[name]\n"
        "c = C(); c.d = {'k': 2}; f = lambda x: x * c.k",
        "c.d['k'] = 5",
    ],
    "a base's call of an override": [
        "class C(collections.UserDict):\n def keys(self): return [s]\n"
        "c = C(); f = lambda x: x * sum(dict(c))\nc.data = {2: 0, 5: 0}",
        "s = 5",
    ],
    "an installed package's reading": [
        "other = {'__name__': 'other', '__file__': '/lib/site-packages/other.py'}\n"
        "exec('def g(x, model): return x * model.s', other); g = other['g']; f = lambda x: g(x, m)",
        "m.s = 5",
    ],
}


@pytest.mark.parametrize("case", REACHED)
def test_it_sees_a_change_in(case):
    start, *changes = REACHED[case]
    names, x = {"__name__": "script"}, jf.asarray([1.0, 2.0])
    exec(PRELUDE + start, names)
    jitted, earlier = jf.jit(names["f"]), None
    for change in ["", *changes]:
        exec(change, names)
        got = jitted(x).tolist()
        assert earlier != got == names["f"](x).tolist(), change
        earlier = got


@pytest.mark.parametrize(("argument", "change"), [("m.scaled", "m.s = 5"), ("helper", "s = 5")])
def test_it_sees_a_change_behind_an_argument(argument, change):
    names, jitted = {}, jf.jit(lambda x, function: function(x))
    exec(PRELUDE, names)
    assert jitted(jf.ones(1), eval(argument, names)).tolist() == [2]
    exec(change, names)
    assert jitted(jf.ones(1), eval(argument, names)).tolist() == [5]


def test_each_thread_has_its_own_local_values():
    local, results = threading.local(), []
    jitted = jf.jit(lambda x: x * local.scale)

    def run(scale):
        local.scale = scale
        results.append(float(jitted(jf.ones(()))))

    run(2)
    thread = threading.Thread(target=run, args=[5])
    thread.start()
    thread.join()
    assert results == [2, 5]


def test_a_container_may_change_while_it_is_checked():
    class Key:
        """An ordered dict hashes its keys as it goes, which is when another thread may run."""

        def __hash__(self):
            if len(table) > 1:
                table.pop(len(table) - 1)
            return -7

    table = collections.OrderedDict()
    table[Key()] = 0
    jitted = jf.jit(lambda x: x * bool(table))
    for _ in range(3):
        table.update(dict.fromkeys(range(1, 9)))
        assert jitted(jf.ones(1)).tolist() == [1]


@pytest.mark.parametrize(
    ("read", "between"),
    [
        ("m.scaled(x)", "m.losses.append(0.5); m.steps += 1"),
        ("x * m.rate", "m.steps += 1"),
        ("feed.steps(x * m.s)", "m.steps += 1; feed.batches.put(1)"),
        ("log.debug('traced') or -x", "log.warning('a step')"),
    ],
)
def test_a_change_that_it_cannot_read_traces_nothing(read, between):
    names = {"__name__": "script"}
    exec(PRELUDE, names)
    exec("log = logging.Logger(''); log.addHandler(logging.handlers.BufferingHandler(99))", names)
    exec(f"traces = []; f = jf.jit(lambda x: traces.append(1) or {read})", names)
    for _ in range(4):
        names["f"](jf.ones(2))
        exec(between, names)
    assert names["traces"] == [1]


STEPPER = """
class Stepper:
    first, time = True, 0
    def by_flag(self, x):
        share, self.first = 0.5 if self.first else 1, False
        return x * share
    def by_absence(self, x):
        share, self.started = 1 if hasattr(self, "started") else 0.5, True
        return x * share
    def by_count(self, x):
        self.time += 1
        return x * self.time
stepper = Stepper()
stepper.first = True
"""


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        ("stepper.by_flag", [0.5, 1, 1]),
        ("lambda x: stepper.by_flag(x)", [0.5, 1, 1]),
        ("lambda x, fresh=Stepper(): fresh.by_flag(x)", [0.5, 1, 1]),
        ("stepper.by_absence", [0.5, 1, 1]),
        ("jf.grad(stepper.by_count)", [1, 2, 3]),
    ],
)
def test_a_first_call_that_differs_is_not_replayed(function, wanted):
    names = {"jf": jf}
    exec(STEPPER, names)
    jitted = jf.jit(eval(function, names))
    assert [float(jitted(jf.ones(()))) for _ in wanted] == wanted


def test_functions_that_share_a_count_do_not_outdate_each_other():
    counts = {"a": 0, "b": 0}

    def counted(name, x):
        counts[name] += 1
        return -x

    functions = [jf.jit(functools.partial(counted, name)) for name in counts]
    for function in functions * 3:
        function(jf.ones(2))
    assert counts == {"a": 1, "b": 1}


def test_what_another_trace_sets_is_seen():
    scale = 2

    def sets(x):
        nonlocal scale
        scale = 5
        return -x

    reads = jf.jit(lambda x: x * scale)
    assert reads(jf.ones(1)).tolist() == [2]
    jf.jit(sets)(jf.ones(1))
    assert reads(jf.ones(1)).tolist() == [5]
