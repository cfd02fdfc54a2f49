# Values for NVIDIA's dcgm-exporter chart, which turn on all that gpuwaste reads.
serviceMonitor:
  enabled: true
  interval: 30s # as often as the exporter collects
  additionalLabels:
    release: kube-prometheus-stack # the name of your Prometheus' Helm release
# This replaces the exporter's own list, so add any other field that you use. No help text may have a comma.
customMetrics: |
  DCGM_FI_DEV_GPU_UTIL, gauge, Percent of the time that a kernel ran.
  DCGM_FI_DEV_MEM_COPY_UTIL, gauge, Percent of the time that memory was read or written.
  DCGM_FI_DEV_ENC_UTIL, gauge, Percent use of the video encoder.
  DCGM_FI_DEV_DEC_UTIL, gauge, Percent use of the video decoder.
  DCGM_FI_PROF_GR_ENGINE_ACTIVE, gauge, Share of the time that the compute engine worked.
  DCGM_FI_PROF_SM_ACTIVE, gauge, Share of the time that the multiprocessors had work.
  DCGM_FI_PROF_PIPE_TENSOR_ACTIVE, gauge, Share of the time that the tensor cores worked.
  DCGM_FI_PROF_DRAM_ACTIVE, gauge, Share of the time that memory moved data.
  DCGM_FI_DEV_FB_USED, gauge, MiB of memory in use.
  DCGM_FI_DEV_FB_FREE, gauge, MiB of memory free.
  DCGM_FI_DEV_FB_TOTAL, gauge, MiB of memory in all.
  DCGM_FI_DEV_GPU_TEMP, gauge, Degrees Celsius.
  DCGM_FI_DEV_POWER_USAGE, gauge, Watts drawn.
  DCGM_FI_DEV_ENFORCED_POWER_LIMIT, gauge, Watts that the driver allows.
  DCGM_FI_DEV_POWER_MGMT_LIMIT, gauge, Watts that the card is set to.
  DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION, counter, Millijoules drawn since the driver loaded.
