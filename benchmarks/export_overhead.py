"""What the exported program's watchdog costs a long loop of launches, beside the same calls in plain C.

python benchmarks/export_overhead.py [LAUNCHES] [PAIRS]

Both are timed whole, so the exported program's share includes listing devices and writing its result.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from clrepro.export.build import write_folder
from clrepro.export.program import translate
from clrepro.plan.check import check_document
from clrepro.spec.files import Folder

KERNEL = "kernel void add(global uint *sum, uint term) { *sum += term; }"
PLAIN = """
#include <CL/cl.h>
int main(void)
{
    const char *source = KERNEL;
    cl_uint total = 0, one = 1;
    size_t size = 1;
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem sum = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, 4, &total, NULL);
    cl_kernel add = clCreateKernel(program, "add", NULL);
    for (int round = 0; round < LAUNCHES; round++) {
        clSetKernelArg(add, 0, sizeof sum, &sum);
        clSetKernelArg(add, 1, sizeof one, &one);
        clEnqueueNDRangeKernel(queue, add, 1, NULL, &size, NULL, 0, NULL, NULL);
    }
    clEnqueueReadBuffer(queue, sum, CL_TRUE, 0, 4, &total, 0, NULL, NULL);
    return clFinish(queue) || total != LAUNCHES;
}
"""


def seconds(program: str, folder: str) -> float:
    began = time.perf_counter()
    subprocess.run([f"{folder}/{program}"], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def main() -> None:
    launches, pairs = map(int, [*sys.argv[1:], *["300000", "7"][len(sys.argv) - 1 :]])
    driver = os.environ.setdefault("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd")
    launch = {"kernel": "add", "args": ["sum", {"uint": 1}], "global": 1}
    document = {
        "clrepro": 1,
        "title": "Many launches",
        "timeout": 300,
        "programs": {"main": {"code": KERNEL}},
        "buffers": {"sum": {"type": "uint", "data": [0]}},
        "steps": [{"repeat": launches, "steps": [launch]}, {"read": "sum", "expect": [launches]}],
    }
    with tempfile.TemporaryDirectory() as folder:
        write_folder(translate(check_document(document, Folder(Path(folder)))), Path(folder))
        Path(folder, "plain.c").write_text(PLAIN)
        defines = f'-DKERNEL="{KERNEL}"', f"-DLAUNCHES={launches}", "-DCL_TARGET_OPENCL_VERSION=120"
        for name, flags in (("plain", ["-O2", *defines]), ("repro", ["-std=c99"])):
            subprocess.run(["cc", *flags, f"{name}.c", "-o", name, "-lOpenCL", "-lm"], cwd=folder, check=True)
        seconds("plain", folder)  # fills the driver's kernel cache
        plain, exported = zip(
            *((seconds("plain", folder), seconds("repro", folder)) for _ in range(pairs)), strict=True
        )
    ratios = sorted(ours / theirs for ours, theirs in zip(exported, plain, strict=True))
    print(f"{launches} launches on {driver}")
    print(f"plain C {statistics.median(plain):.2f} s, exported {statistics.median(exported):.2f} s (medians)")
    print(f"ratio {statistics.median(ratios):.2f} ({pairs} pairs, from {ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
