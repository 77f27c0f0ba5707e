"""Decides when a run does without the drivers' caches of compiled kernels."""

from clrepro.opencl.functions import BUILDS, LAUNCHES
from clrepro.plan.ops import Call, Plan, walk
from clrepro.plan.variant_values import timings
from clrepro.results.verdict import Symptom
from clrepro.spec.problems import Document, as_list

CACHES_OFF = {
    "POCL_KERNEL_CACHE": "0",
    "MESA_SHADER_CACHE_DISABLE": "true",
    "CUDA_CACHE_DISABLE": "1",
    "NEO_CACHE_PERSISTENT": "0",  # Intel's GPU driver
    "OCL_CODE_CACHE_ENABLE": "0",  # AMD's runtime
    "AMD_COMGR_CACHE": "0",  # AMD's compiler
}
_OF_A_COMPILER = {Symptom.CRASH, Symptom.HANG, Symptom.BUILD_FAILURE}


def needs_cold_caches(document: Document, plan: Plan, is_warm_allowed: bool = False) -> bool:
    """Returns whether a cache could change the run's verdict."""
    return _times_compiler(plan) or (may_be_compiler_bug(document) and not is_warm_allowed)


def _times_compiler(plan: Plan) -> bool:
    """Returns whether a time can include compiling. Some drivers do that at a kernel's first launch."""
    return any(
        isinstance(op, Call) and (op.function in BUILDS or (op.function in LAUNCHES and timing.rounds < 3))
        for step, timing in timings(plan)
        for _, op in walk([step])
    )


def may_be_compiler_bug(document: Document) -> bool:
    """Returns whether `observed` describes a failure that a compiler can have, and a cache can hide."""
    return any(
        not _OF_A_COMPILER.isdisjoint(as_list(signature.get("symptom", [Symptom.CRASH])))
        for signature in as_list(document.get("observed", []))
    )
