import pytest

from clrepro.plan.signatures import kernel_parameters


def described(source):
    found = kernel_parameters(source.encode(), "k")
    return [(each.name, each.element and each.element.name, each.is_writable) for each in found]


def test_names_types_and_what_a_kernel_may_write():
    source = """
        typedef unsigned short small;
        #define REAL float4
        __kernel __attribute__((reqd_work_group_size(8, 1, 1))) void k(
            __global const REAL *restrict in, /* a, b */ global small *const out, constant int table[4],
            __read_only image2d_t picture, write_only image2d_t canvas, global struct point *points) {}
    """
    assert described(source) == [
        ("in", "float4", False),
        ("out", "ushort", True),
        ("table", "int", False),
        ("picture", None, False),
        ("canvas", None, True),
        ("points", None, True),
    ]


@pytest.mark.parametrize(
    "source",
    [
        "kernel void k(ARGUMENTS, global const int *in) {}",
        "kernel void k(\n#if A\nint a,\n#endif\nglobal const int *in) {}",
        "#if A\nkernel void k(global const int *x)\n#else\nkernel void k(global int *x)\n#endif\n{}",
    ],
)
def test_a_signature_that_needs_the_preprocessor_is_not_guessed(source):
    assert described(source) == []
