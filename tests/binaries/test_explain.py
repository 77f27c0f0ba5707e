from clrepro.binaries.binary import Binary
from clrepro.binaries.explain import explain_load_failure
from clrepro.binaries.identify import identify
from tests.drivers import BUNDLES

OFF, ON = (
    identify((BUNDLES / f"amd-hbcc-binary/gfx900-xnack-{state}.co").read_bytes()) for state in ("off", "on")
)


def test_a_hidden_feature_is_shown_by_the_variant_that_loaded():
    assert explain_load_failure(OFF, "gfx900", {"other": ON}) == (
        "Binary: AMD code object v4 for gfx900:xnack-. Device: gfx900. "
        "This binary needs xnack-; the device name does not say; the xnack+ variant loaded ('other')."
    )


def test_a_feature_in_the_device_name():
    assert explain_load_failure(ON, "gfx900:xnack-", {}).endswith(
        "needs xnack+; the device name says xnack-."
    )


def test_another_processor():
    assert "is for gfx900, not gfx1030" in explain_load_failure(OFF, "gfx1030", {})


def test_a_code_name_is_not_taken_for_another_processor():
    assert explain_load_failure(Binary("AMD code object v4", "gfx701"), "Hawaii", {}) == (
        "Binary: AMD code object v4 for gfx701. Device: Hawaii."
    )


def test_a_variant_of_another_kind():
    explanation = explain_load_failure(Binary("PoCL"), "cpu", {"portable": Binary("SPIR-V 1.2", "spir64")})
    assert "only on the driver version and device that saved it" in explanation
    assert "the variant 'portable' loaded (SPIR-V 1.2 for spir64)" in explanation


def test_damage_comes_first():
    assert "The file is damaged: it is cut short." in explain_load_failure(
        Binary("PoCL", damage="it is cut short"), "cpu", {}
    )


def test_an_unknown_format_and_a_hostile_device_name():
    assert explain_load_failure(Binary("unknown"), "a\x1b[2J", {}) == (
        r"The binary is in no format that clrepro knows. Device: a\x1b[2J."
    )
