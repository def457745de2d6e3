"""`torch_npu.profiler`. Its settings can be written down, but nothing can be profiled."""

from enum import Enum
from types import SimpleNamespace

import torch

from tilewright.torch_device.refusals import not_simulated

ProfilerActivity = Enum("ProfilerActivity", "CPU NPU")
ProfilerLevel = Enum("ProfilerLevel", "Level_none Level0 Level1 Level2")
ExportType = Enum("ExportType", "Text Db")
AiCMetrics = Enum(
    "AiCMetrics",
    "AiCoreNone PipeUtilization ArithmeticUtilization Memory MemoryL0 MemoryUB MemoryAccess ResourceConflictRatio "
    "L2Cache",
)
_ExperimentalConfig = SimpleNamespace
schedule, tensorboard_trace_handler = torch.profiler.schedule, torch.profiler.tensorboard_trace_handler

profile = not_simulated("torch_npu.profiler.profile", "CANN's profiler", "run the code without profiling it")
