import platform

import pytest

from clrepro.machine.privacy import scrub


@pytest.fixture
def be(monkeypatch):
    def become(user, host, home=None):
        monkeypatch.setenv("LOGNAME", user)
        monkeypatch.setenv("HOME", home or f"/home/{user}")
        monkeypatch.setattr(platform, "node", lambda: host)

    return become


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("/srv/people/zb/.cache/pocl/x.cl:3: error", "~/.cache/pocl/x.cl:3: error"),
        ("-I/srv/people/zb/include -I /home/other/include", "-I~/include -I ~/include"),
        ("/srv/people/zb2/lib", "/srv/people/zb2/lib"),
        (r"C:\Users\Ann Marie\AppData\Local\Temp\OCL1.cl", r"~\AppData\Local\Temp\OCL1.cl"),
        (r'"c:\\users\\ANNMAR~1\\a.cl"', r'"~\\a.cl"'),
        ("C:/Users/ann/a.cl and /Users/ann/b.cl", "~/a.cl and ~/b.cl"),
        (r"PS C:\Users\Ann Marie> clinfo", "PS ~> clinfo"),
        (r"Z:\home\ann\x.dll", r"~\x.dll"),
        ("/tmp/pytest-of-zaphod/a by Zaphod", "/tmp/pytest-of-<user>/a by <user>"),
        ("on heart-of-gold.example.org, or HEART-OF-GOLD", "on <host>, or <host>"),
        ("ann@annspc:~$ clinfo", "<user>@<host>:~$ clinfo"),
        ("[ann@annspc src]$ clinfo", "[<user>@<host> src]$ clinfo"),
        ("  Device UUID   86805691-0000-0000-0400-000000000000", "  Device UUID   <removed>"),
        ("Device LUID\xa0 6d69-637300000000", "Device LUID\xa0 <removed>"),
        ("Device Serial Number (AMD): 692251001124", "Device Serial Number (AMD): <removed>"),
        ("0,GPU-3f2a9b0c11d4e5f6", "0,<removed>"),
    ],
)
def test_private_text_goes(be, text, clean):
    be("zaphod", "heart-of-gold.example.org", "/srv/people/zb")
    assert scrub(text) == clean
    assert scrub(clean) == clean


@pytest.mark.parametrize("name", ["root", "test", "cl", "amd", "ubuntu", "max", "nvidia", "gfx900", "kernel"])
def test_ordinary_text_stays_when_a_name_is_an_ordinary_word(be, name):
    be(name, name, "/root")
    ordinary = [
        "/tmp/test.cl:3: kernel test: square root of max, cl_amd_printf cl_khr_device_uuid cl_khr_fp16",
        "/opt/amd/lib/libamdocl64.so /usr/lib/nvidia/libnvidia-opencl.so.1 /usr/include/cl/cl.h",
        "/chroot/root/x",
        "gfx900:xnack+ on Ubuntu 22.04 (ubuntu), Valid Device LUID   No",
    ]
    assert scrub(ordinary) == ordinary
    assert scrub(f"/tmp/pytest-of-{name}/a.cl /root/.cache") in (
        "/tmp/pytest-of-<user>/a.cl ~/.cache",
        "/tmp/pytest-of-<host>/a.cl ~/.cache",
    )
    assert scrub(f"{name}@{name} says username: {name}") == "<user>@<host> says username: <user>"


def test_data_keeps_its_shape_and_loses_identifying_keys(be):
    be("zaphod", "box", "/")
    data = {
        "serial": [1, None, ("/usr/lib", "zaphod")],
        "CL_DEVICE_UUID_KHR": [1, 2],
        "CL_DEVICE_LUID_KHR": "",
    }
    assert scrub(data) == {"serial": [1, None, ("/usr/lib", "<user>")]}
