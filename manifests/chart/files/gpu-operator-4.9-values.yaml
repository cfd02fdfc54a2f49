# The fields under the names of dcgm-exporter 4.9.0, which older versions do not know.
# Give this file after gpu-operator-values.yaml, whose list it replaces.
dcgmExporter:
  config:
    data: |
      DCGM_FI_DEV_GPU_UTIL_RATIO, gauge, Share of the time that a kernel ran.
      DCGM_FI_DEV_MEMORY_UTIL_RATIO, gauge, Share of the time that memory was read or written.
      DCGM_FI_DEV_ENC_UTIL_RATIO, gauge, Share of the video encoder in use.
      DCGM_FI_DEV_DEC_UTIL_RATIO, gauge, Share of the video decoder in use.
      DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO, gauge, Share of the time that the compute engine worked.
      DCGM_FI_PROF_SM_UTIL_RATIO, gauge, Share of the time that the multiprocessors had work.
      DCGM_FI_PROF_TENSOR_UTIL_RATIO, gauge, Share of the time that the tensor cores worked.
      DCGM_FI_PROF_DRAM_UTIL_RATIO, gauge, Share of the time that memory moved data.
      DCGM_FI_DEV_FB_USED_BYTES, gauge, Bytes of memory in use.
      DCGM_FI_DEV_FB_FREE_BYTES, gauge, Bytes of memory free.
      DCGM_FI_DEV_FB_RESERVED_BYTES, gauge, Bytes of memory that the driver keeps.
      DCGM_FI_DEV_FB_CAPACITY_BYTES, gauge, Bytes of memory in all.
      DCGM_FI_DEV_GPU_TEMP_CELSIUS, gauge, Degrees Celsius.
      DCGM_FI_DEV_MEMORY_TEMP_CELSIUS, gauge, Degrees Celsius of the memory.
      DCGM_FI_DEV_BOARD_POWER_WATTS, gauge, Watts drawn.
      DCGM_FI_DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS, gauge, Watts that the driver allows.
      DCGM_FI_DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS, gauge, Watts that the card is set to.
      DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL, counter, Joules drawn since the driver loaded.
      DCGM_FI_DEV_SM_CLOCK_HERTZ, gauge, Hertz of the multiprocessors.
      DCGM_FI_DEV_MEMORY_CLOCK_HERTZ, gauge, Hertz of the memory.
      DCGM_FI_DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND, gauge, Bytes a second over NVLink.
      DCGM_FI_PROF_PCIE_TX_BYTES, gauge, Bytes a second sent over PCIe.
      DCGM_FI_PROF_PCIE_RX_BYTES, gauge, Bytes a second received over PCIe.
      DCGM_FI_DEV_PCIE_REPLAY_TOTAL, counter, Retries on PCIe.
      DCGM_FI_DEV_XID_ERROR, gauge, The code of the last XID error.
      DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL, counter, Rows remapped for uncorrectable errors.
      DCGM_FI_DEV_ROW_REMAP_CORRECTABLE_TOTAL, counter, Rows remapped for correctable errors.
      DCGM_FI_DEV_ROW_REMAP_FAILED, gauge, Whether remapping a row has failed.
      DCGM_FI_SYSTEM_DRIVER_VERSION, label, The version of the driver.
