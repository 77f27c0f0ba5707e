"""Made-up machines, in the layout of AMD's clinfo."""

_PLATFORM = """\
  Platform Profile:\t\t\t\t FULL_PROFILE
  Platform Version:\t\t\t\t OpenCL 2.1 AMD-APP ({driver})
  Platform Name:\t\t\t\t AMD Accelerated Parallel Processing
  Platform Vendor:\t\t\t\t Advanced Micro Devices, Inc.
  Platform Extensions:\t\t\t\t cl_khr_icd cl_amd_offline_devices


  Platform Name:\t\t\t\t AMD Accelerated Parallel Processing
"""
_DEVICE = """\
  Device Type:\t\t\t\t\t CL_DEVICE_TYPE_GPU
  Vendor ID:\t\t\t\t\t 1002h
  Board name:\t\t\t\t\t {board}
  Device Topology:\t\t\t\t PCI[ B#{bus}, D#0, F#0 ]
  Max compute units:\t\t\t\t 64
    Max work items[0]:\t\t\t\t 1024
    Max work items[1]:\t\t\t\t 512
  Max clock frequency:\t\t\t\t 1630Mhz
  SVM capabilities:\t\t\t\t
    Coarse grain buffer:\t\t\t Yes
    Atomics:\t\t\t\t\t No
  Kernel Preferred work group size multiple:\t 64
  Queue on Host properties:\t\t\t\t
    Profiling :\t\t\t\t\t Yes
  Platform ID:\t\t\t\t\t 00007FFA00001000
  Name:\t\t\t\t\t\t {name}
  Driver version:\t\t\t\t {driver} (PAL,HSAIL)
  Extensions:\t\t\t\t\t cl_khr_fp64 cl_amd_fp64 cl_khr_global_int32_base_atomics cl_khr_fp16 cl_amd_printf

"""
VEGA = {"name": "gfx900", "board": "Radeon RX Vega", "bus": 11}
HAWAII = {"name": "Hawaii", "board": "AMD Radeon R9 200 Series", "bus": 1}


def amd_clinfo(*devices, driver="2906.10"):
    head = f"Number of platforms:\t\t\t\t 1\n{_PLATFORM.format(driver=driver)}"
    listed = "".join(_DEVICE.format(driver=driver, **device) for device in devices)
    return f"{head}Number of devices:\t\t\t\t {len(devices)}\n{listed}"
