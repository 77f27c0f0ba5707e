import pytest

from clrepro.plan.effects import depends_on_order

OTHER = "kernel void other(global int *n) { n[atomic_inc(n)] = 1; }\n"


@pytest.mark.parametrize(
    ("before", "body", "depends"),
    [
        ("", "int at = atomic_inc(n);", True),
        ("", "n[(size_t) atom_add(n, 2)] = 1;", True),
        ("", "if (atomic_fetch_add_explicit(n, 1, memory_order_relaxed) < 9) n[1] = 2;", True),
        ("int next(global int *n) { return atomic_inc(n); }", "n[next(n)] = 1;", True),
        ("#define PUSH(x) \\\n n[atomic_inc(n)] = x", "PUSH(1);", True),
        ("", "atomic_add(n, 1); if (n[1]) atomic_inc(n); else atomic_dec(n);", False),
        ("", "/* at = atomic_inc(n) */ while (n[1] != atomic_cmpxchg(n, 1, 2));", False),
        ("int unused(global int *n) { return atomic_inc(n); }", "n[0] = 1;", False),
    ],
)
def test_which_kernels_depend_on_the_order_of_their_work_items(before, body, depends):
    source = f"{OTHER}{before}\nkernel void k(global int *n) {{ {body} }}"
    assert depends_on_order(source.encode(), "k") is depends
