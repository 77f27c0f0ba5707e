"""Decides when a run does without the drivers' caches of compiled kernels."""

from clrepro.plan.ops import Plan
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
    """Returns whether a cache could change the run's verdict. It always can if a step is timed."""
    return any(timings(plan)) or (may_be_compiler_bug(document) and not is_warm_allowed)


def may_be_compiler_bug(document: Document) -> bool:
    """Returns whether `observed` describes a failure that a compiler can have, and a cache can hide."""
    return any(
        not _OF_A_COMPILER.isdisjoint(as_list(signature.get("symptom", [Symptom.CRASH])))
        for signature in as_list(document.get("observed", []))
    )
