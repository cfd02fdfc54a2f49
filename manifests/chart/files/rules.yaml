# Prometheus rules for GPUs: list this file under rule_files, or let the chart make a PrometheusRule of it.
# docs/monitoring.md has what they record, and what they cannot see.
#
# Time is only ever counted in a subquery's own steps, as in [1d:1m], so no scrape interval is assumed.
# A rule reads those above it in its group, so their order matters.
groups:
  - name: gpuwaste-records
    interval: 30s
    rules:
      # ---- What you may want to change, with the namespaces of GpuOutsideNamespaces. The chart sets each.

      # Dollars for one card for an hour, as gpuwaste prices a node of no known cloud: at AWS list prices where AWS
      # has the model. For one flat rate, write vector(2.5).
      - record: model:gpuwaste_price:usd_per_hour
        expr: |
          vector(0.95)
          or label_replace(vector(17.80), "model", "B300", "", "")
          or label_replace(vector(14.24), "model", "B200", "", "")
          or label_replace(vector(7.91), "model", "H200", "", "")
          or label_replace(vector(6.88), "model", "H100", "", "")
          or label_replace(vector(3.43), "model", "A100 80GB", "", "")
          or label_replace(vector(2.74), "model", "A100", "", "")
          or label_replace(vector(3.06), "model", "V100", "", "")
          or label_replace(vector(3.36), "model", "RTX PRO 6000", "", "")
          or label_replace(vector(1.86), "model", "L40S", "", "")
          or label_replace(vector(1.01), "model", "A10G", "", "")
          or label_replace(vector(0.80), "model", "L4", "", "")
          or label_replace(vector(0.53), "model", "T4", "", "")
          or label_replace(vector(0.38), "model", "V520", "", "")
          or label_replace(vector(18.00), "model", "GB300", "", "")
          or label_replace(vector(16.00), "model", "GB200", "", "")
          or label_replace(vector(2.00), "model", "A10", "", "")
          or label_replace(vector(8.60), "model", "MI355X", "", "")
          or label_replace(vector(6.00), "model", "MI300X", "", "")
          or label_replace(vector(6.50), "model", "GH200", "", "")
          or label_replace(vector(1.25), "model", "L40", "", "")
          or label_replace(vector(1.28), "model", "A40", "", "")
          or label_replace(vector(3.80), "model", "MI325X", "", "")
          or label_replace(vector(4.76), "model", "MI350X", "", "")
          or label_replace(vector(0.35), "model", "A30", "", "")
          or label_replace(vector(0.80), "model", "MI250", "", "")
          or label_replace(vector(0.80), "model", "MI250X", "", "")
          or label_replace(vector(0.80), "model", "MI210", "", "")
          or label_replace(vector(4.50), "model", "MI300A", "", "")

      # Pods that may run flat out. PromQL cannot match part of a label's name, so each prefixed key needs a line.
      - record: pod:gpuwaste_load_expected:info
        expr: |
          group by (cluster, namespace, pod) (
            kube_pod_labels{label_workload="training"}
            or kube_pod_labels{label_workload_type="training"}
            or kube_pod_labels{label_job_type="training"}
            or kube_pod_labels{label_type="training"}
            or kube_pod_labels{label_component="training"}
            or kube_pod_labels{label_role="training"}
            or kube_pod_labels{label_purpose="training"}
            or kube_pod_labels{label_app_kubernetes_io_component="training"}
          )

      # ---- Tables

      - record: model:gpuwaste_power_limit:watts
        expr: |
          label_replace(vector(1000), "model", "B200", "", "")
          or label_replace(vector(700), "model", "H200", "", "")
          or label_replace(vector(700), "model", "H100", "", "")
          or label_replace(vector(400), "model", "A100 80GB", "", "")
          or label_replace(vector(400), "model", "A100", "", "")
          or label_replace(vector(300), "model", "V100", "", "")
          or label_replace(vector(350), "model", "L40S", "", "")
          or label_replace(vector(300), "model", "L40", "", "")
          or label_replace(vector(300), "model", "A40", "", "")
          or label_replace(vector(300), "model", "A10G", "", "")
          or label_replace(vector(165), "model", "A30", "", "")
          or label_replace(vector(150), "model", "A10", "", "")
          or label_replace(vector(72), "model", "L4", "", "")
          or label_replace(vector(70), "model", "T4", "", "")

      # The part of a card that a MIG profile such as 2g.20gb is. With no profile, it is the whole card.
      - record: slices:gpuwaste_size:gpus
        expr: |
          vector(1)
          or label_replace(vector(1 / 7), "slices", "1", "", "")
          or label_replace(vector(2 / 7), "slices", "2", "", "")
          or label_replace(vector(3 / 7), "slices", "3", "", "")
          or label_replace(vector(4 / 7), "slices", "4", "", "")
          or label_replace(vector(7 / 7), "slices", "7", "", "")

      # ---- Every dialect of dcgm-exporter ends here

      # One name, unit and set of labels for each reading, without garbage or duplicate scrapes. Of the labels that
      # give a node or a pod, a later one wins. On MIG, GPU_UTIL is a false zero; a video engine's zero proves nothing.
      # A ratio can be a little over 1, and under DCGM 4.6 GPU_UTIL_RATIO is still a percentage.
      # Each selector names one metric, as hosted stores demand. The label `field` keeps `or` from dropping the second.
      - record: gpu_pod:gpuwaste_reading:max
        expr: |
          max by (cluster, node, gpu, GPU_I_ID, slices, model, namespace, pod, signal) (
            label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
            label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
              label_replace(
                (DCGM_FI_PROF_GR_ENGINE_ACTIVE >= 0 <= 10) or (DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO >= 0 <= 10)
                or label_replace(
                  (DCGM_FI_PROF_SM_ACTIVE >= 0 <= 10) or (DCGM_FI_PROF_SM_UTIL_RATIO >= 0 <= 10),
                  "field", "multiprocessors", "", ""),
                "signal", "profiling", "", "")
              or label_replace(
                (DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""} >= 0 <= 100) / 100
                or (DCGM_FI_DEV_GPU_UTIL_RATIO{GPU_I_ID=""} >= 0 <= 2)
                or (DCGM_FI_DEV_GPU_UTIL_RATIO{GPU_I_ID=""} > 2 <= 100) / 100,
                "signal", "util", "", "")
              or label_replace(
                (DCGM_FI_DEV_ENC_UTIL > 0 <= 100) / 100 or (DCGM_FI_DEV_ENC_UTIL_RATIO > 0 <= 2)
                or label_replace(
                  (DCGM_FI_DEV_DEC_UTIL > 0 <= 100) / 100 or (DCGM_FI_DEV_DEC_UTIL_RATIO > 0 <= 2),
                  "field", "decoder", "", ""),
                "signal", "video", "", "")
              or label_replace(
                (DCGM_FI_DEV_FB_USED >= 0 <= 1e6) * 2^20 or (DCGM_FI_DEV_FB_USED_BYTES >= 0 <= 1e6 * 2^20),
                "signal", "used", "", "")
              or label_replace(
                (DCGM_FI_DEV_FB_FREE >= 0 <= 1e6) * 2^20 or (DCGM_FI_DEV_FB_FREE_BYTES >= 0 <= 1e6 * 2^20),
                "signal", "free", "", "")
              or label_replace(
                (DCGM_FI_DEV_GPU_TEMP or DCGM_FI_DEV_GPU_TEMP_CELSIUS) >= 0 <= 150,
                "signal", "temperature", "", "")
              or label_replace(
                (DCGM_FI_DEV_POWER_USAGE or DCGM_FI_DEV_BOARD_POWER_WATTS) >= 0 <= 5000,
                "signal", "power", "", "")
              or label_replace(
                (DCGM_FI_DEV_ENFORCED_POWER_LIMIT or DCGM_FI_DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS) > 0 <= 5000
                or (DCGM_FI_DEV_POWER_MGMT_LIMIT or DCGM_FI_DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS) > 0 <= 5000,
                "signal", "limit", "", ""),
            "host", "$1", "instance", "(.+)"),
            "host", "$1", "hostname", "(.+)"),
            "host", "$1", "Hostname", "(.+)"),
            "host", "$1", "kubernetes_node", "(.+)"),
            "host", "$1", "node", "(.+)"),
            "node", "$1", "host", "(.+)"),
            "namespace", "$1", "pod_namespace", "(.+)"),
            "namespace", "$1", "exported_namespace", "(.+)"),
            "pod", "$1", "pod_name", "(.+)"),
            "pod", "$1", "exported_pod", "(.+)"),
            "slices", "$1", "GPU_I_PROFILE", `.*?(\d+)g\..*`),
            "model", "$1", "modelName",
              `.*\b(GB300|GB200|GH200|B300|B200|H200|H100|A100|V100|L40S|L40|A40|A10G|A30|A10|L4|T4)\b.*`),
            "model", "RTX PRO 6000", "modelName", `.*\bRTX.PRO.6000\b.*`),
            "model", "A100 80GB", "modelName", `.*\bA100\b.*\b80GB\b.*`)
          )

      # ---- Devices: a card, or a MIG slice

      # The busiest signal counts, since profiling can stick at zero. On MIG a true reading can exceed 1.
      - record: gpu:gpuwaste_busy:ratio
        expr: |
          clamp_max(max by (cluster, node, gpu, GPU_I_ID) (
            gpu_pod:gpuwaste_reading:max{signal=~"profiling|util|video"}
          ), 1)

      - record: gpu:gpuwaste_memory:ratio
        expr: |
          max by (cluster, node, gpu, GPU_I_ID) (gpu_pod:gpuwaste_reading:max{signal="used"})
          / (
            max by (cluster, node, gpu, GPU_I_ID) (gpu_pod:gpuwaste_reading:max{signal="used"})
            + max by (cluster, node, gpu, GPU_I_ID) (gpu_pod:gpuwaste_reading:max{signal="free"})
            > 0
          )

      # An A30 has four slices, where the others have seven.
      - record: gpu:gpuwaste_size:gpus
        expr: |
          group by (cluster, node, gpu, GPU_I_ID, slices) (gpu_pod:gpuwaste_reading:max{model="A30", slices!=""})
            * on (slices) group_left () max by (slices) (slices:gpuwaste_size:gpus) * 7 / 4
          or group by (cluster, node, gpu, GPU_I_ID, slices) (gpu_pod:gpuwaste_reading:max)
            * on (slices) group_left () max by (slices) (slices:gpuwaste_size:gpus)

      # ---- Cards, whose heat and power every MIG slice repeats

      - record: card:gpuwaste_temperature:celsius
        expr: max by (cluster, node, gpu) (gpu_pod:gpuwaste_reading:max{signal="temperature"})

      - record: card:gpuwaste_power:watts
        expr: max by (cluster, node, gpu) (gpu_pod:gpuwaste_reading:max{signal="power"})

      - record: card:gpuwaste_power_limit:watts
        expr: |
          max by (cluster, node, gpu) (gpu_pod:gpuwaste_reading:max{signal="limit"})
          or max by (cluster, node, gpu) (
            group by (cluster, node, gpu, model) (gpu_pod:gpuwaste_reading:max{signal="power"})
            * on (model) group_left () max by (model) (model:gpuwaste_power_limit:watts)
          )

      # ---- Nodes

      - record: node:gpuwaste_advertised:units
        expr: |
          sum by (cluster, node) (max by (cluster, node, resource) (
            kube_node_status_capacity{resource=~"nvidia_com_(gpu|gpu_shared|mig_.+)"}
          )) > 0

      # Time-slicing and MPS show as a whole number of units for each device. So can silent cards, unless a label says.
      - record: node:gpuwaste_replicas:ratio
        expr: |
          node:gpuwaste_advertised:units / count by (cluster, node) (gpu:gpuwaste_size:gpus)
            and node:gpuwaste_advertised:units % count by (cluster, node) (gpu:gpuwaste_size:gpus) == 0
            unless on (cluster, node) kube_node_labels{label_nvidia_com_gpu_replicas="1"}
          or group by (cluster, node) (gpu:gpuwaste_size:gpus)

      # What one requested unit is. Under MIG's single strategy, nvidia.com/gpu counts slices.
      - record: node:gpuwaste_unit:gpus
        expr: |
          (
            max by (cluster, node, slices) (gpu:gpuwaste_size:gpus)
            or max by (cluster, node) (gpu:gpuwaste_size:gpus)
          ) / on (cluster, node) group_left () max by (cluster, node) (node:gpuwaste_replicas:ratio)

      - record: node:gpuwaste_price:usd_per_hour
        expr: |
          max by (cluster, node) (
            group by (cluster, node, model) (gpu_pod:gpuwaste_reading:max)
            * on (model) group_left () max by (model) (model:gpuwaste_price:usd_per_hour)
          )
          or group by (cluster, node) (gpu:gpuwaste_size:gpus)
            * on () group_left () max(model:gpuwaste_price:usd_per_hour{model=""})

      # ---- Pods

      # Requests outlast a pod's end, and a pod that waits has no node. An init container may ask for more.
      - record: pod:gpuwaste_requested:units
        expr: |
          max by (cluster, node, namespace, pod, slices) (label_replace(
            sum by (cluster, node, namespace, pod, resource) (
              max by (cluster, node, namespace, pod, resource, container) (
                kube_pod_container_resource_requests{resource=~"nvidia_com_(gpu|gpu_shared|mig_.+)", node!=""}
              )
            )
            or kube_pod_init_container_resource_requests{resource=~"nvidia_com_(gpu|gpu_shared|mig_.+)", node!=""},
            "slices", "$1", "resource", `nvidia_com_mig_.*?(\d+)g_.*`
          )) > 0
          unless on (cluster, namespace, pod) kube_pod_status_phase{phase=~"Succeeded|Failed"} == 1

      # On a free GPU, `pod` is the exporter. Any other pod holds it, though under DRA it shows no request.
      - record: gpu_pod:gpuwaste_holder:info
        expr: |
          group by (cluster, node, gpu, GPU_I_ID, namespace, pod) (
            gpu_pod:gpuwaste_reading:max and on (cluster, namespace, pod) pod:gpuwaste_requested:units
            or (
              gpu_pod:gpuwaste_reading:max{pod!="", pod!~".*(dcgm|exporter).*"}
              unless on (cluster, namespace, pod) kube_pod_info{created_by_kind="DaemonSet"}
              unless on (cluster, namespace, pod) kube_pod_status_phase{phase=~"Succeeded|Failed"} == 1
            )
          )

      - record: gpu_pod:gpuwaste_busy:ratio
        expr: |
          clamp_max(max by (cluster, node, gpu, GPU_I_ID, namespace, pod) (
            gpu_pod:gpuwaste_reading:max{signal=~"profiling|util|video"}
          ), 1)
          and gpu_pod:gpuwaste_holder:info

      - record: gpu_pod:gpuwaste_busy:mean5m
        expr: avg_over_time(gpu_pod:gpuwaste_busy:ratio[5m]) and gpu_pod:gpuwaste_busy:ratio

      - record: gpu_pod:gpuwaste_memory:ratio
        expr: |
          gpu_pod:gpuwaste_holder:info * on (cluster, node, gpu, GPU_I_ID) group_left ()
          max by (cluster, node, gpu, GPU_I_ID) (gpu:gpuwaste_memory:ratio)

      # In whole cards. A node whose exporter falls silent keeps its unit for an hour, and then goes by the resource's
      # name. A pod that shows no request has the devices that the exporter gives it.
      - record: pod:gpuwaste_allocated:gpus
        expr: |
          sum by (cluster, node, namespace, pod) (
            pod:gpuwaste_requested:units * on (cluster, node, slices) group_left ()
              max by (cluster, node, slices) (last_over_time(node:gpuwaste_unit:gpus[1h]))
            or pod:gpuwaste_requested:units * on (slices) group_left () max by (slices) (slices:gpuwaste_size:gpus)
          )
          or on (cluster, namespace, pod) sum by (cluster, node, namespace, pod) (
            gpu_pod:gpuwaste_holder:info * on (cluster, node, gpu, GPU_I_ID) group_left () (
              max by (cluster, node, gpu, GPU_I_ID) (gpu:gpuwaste_size:gpus)
              / count by (cluster, node, gpu, GPU_I_ID) (gpu_pod:gpuwaste_holder:info)
            )
          )

      - record: pod:gpuwaste_active:gpus
        expr: |
          pod:gpuwaste_allocated:gpus * on (cluster, namespace, pod) group_left ()
          avg by (cluster, namespace, pod) (gpu_pod:gpuwaste_busy:ratio)

      - record: pod:gpuwaste_cost:usd_per_hour
        expr: |
          pod:gpuwaste_allocated:gpus * on (cluster, node) group_left ()
            max by (cluster, node) (last_over_time(node:gpuwaste_price:usd_per_hour[1h]))
          or pod:gpuwaste_allocated:gpus * on () group_left () max(model:gpuwaste_price:usd_per_hour{model=""})

      # Requests that the exporter gives to no device. Any device of that node that looks free may be one of theirs.
      - record: node:gpuwaste_unattributed:units
        expr: |
          sum by (cluster, node) (pod:gpuwaste_requested:units) - (
            count by (cluster, node) (gpu_pod:gpuwaste_holder:info)
            or 0 * group by (cluster, node) (pod:gpuwaste_requested:units)
          ) > 0

      # ---- Namespaces

      - record: namespace:gpuwaste_allocated:gpus
        expr: sum by (cluster, namespace) (pod:gpuwaste_allocated:gpus)

      # The allocated GPUs whose activity is known. The rest are not counted as inactive.
      - record: namespace:gpuwaste_observed:gpus
        expr: sum by (cluster, namespace) (pod:gpuwaste_allocated:gpus and pod:gpuwaste_active:gpus)

      - record: namespace:gpuwaste_active:gpus
        expr: sum by (cluster, namespace) (pod:gpuwaste_active:gpus)

      - record: namespace:gpuwaste_cost:usd_per_hour
        expr: sum by (cluster, namespace) (pod:gpuwaste_cost:usd_per_hour)

  - name: gpuwaste-days
    interval: 2m
    rules:
      - record: namespace:gpuwaste_allocated_gpu_hours:sum1d
        expr: sum_over_time(namespace:gpuwaste_allocated:gpus[1d:1m]) / 60

      - record: namespace:gpuwaste_active_gpu_hours:sum1d
        expr: sum_over_time(namespace:gpuwaste_active:gpus[1d:1m]) / 60

      - record: namespace:gpuwaste_cost_usd:sum1d
        expr: sum_over_time(namespace:gpuwaste_cost:usd_per_hour[1d:1m]) / 60

      - record: namespace:gpuwaste_efficiency:ratio1d
        expr: |
          sum_over_time(namespace:gpuwaste_active:gpus[1d:1m])
          / sum_over_time(namespace:gpuwaste_observed:gpus[1d:1m])

  # Each reads its own window, so none needs `for`. `offset` shows that the series is as old as the window, and
  # count_over_time that nine tenths of its minutes were seen.
  - name: gpuwaste-alerts
    interval: 1m
    rules:
      # As it stands, every namespace is allowed. To allow only some, end it with namespace!~"research|team-.*".
      # Work is anything over the noise floor.
      - alert: GpuOutsideNamespaces
        expr: |
          sum by (cluster, namespace, pod) (
            pod:gpuwaste_allocated:gpus and pod:gpuwaste_allocated:gpus offset 10m
            or (
              pod:gpuwaste_allocated:gpus
              and on (cluster, namespace, pod) max_over_time(gpu_pod:gpuwaste_busy:ratio[10m]) > 0.0005
            )
          )
          and on (cluster, namespace) namespace:gpuwaste_allocated:gpus{namespace!~".*"}
        labels: {severity: warning, audience: security}
        annotations:
          summary: A pod has a GPU outside the allowed namespaces
          description: '{{ $labels.namespace }}/{{ $labels.pod }} holds {{ printf "%.3g" $value }} GPUs.'

      # Only where it can be told who holds what: the node advertises its devices unshared, and pods are named.
      - alert: GpuUnrequested
        expr: |
          min_over_time(gpu:gpuwaste_busy:ratio[5m]) >= 0.05
          and gpu:gpuwaste_busy:ratio and gpu:gpuwaste_busy:ratio offset 5m
          and on (cluster, node) node:gpuwaste_advertised:units
          and on (cluster) (
            group by (cluster) (gpu_pod:gpuwaste_holder:info)
            or (
              group by (cluster) (kube_pod_container_resource_requests{resource="cpu"})
              unless group by (cluster) (pod:gpuwaste_requested:units)
            )
          )
          unless on (cluster, node) node:gpuwaste_replicas:ratio > 1
          unless on (cluster, node) max_over_time(node:gpuwaste_unattributed:units[10m])
          unless on (cluster, node, gpu, GPU_I_ID) max_over_time(gpu_pod:gpuwaste_holder:info[10m])
        labels: {severity: warning, audience: security}
        annotations:
          summary: A GPU that no pod requested is at work
          description: >-
            GPU {{ $labels.gpu }} of {{ $labels.node }} has been at least {{ humanizePercentage $value }} busy for
            5 minutes.

      # The exceptions, in order: training labels; labels that operators give their pods;
      # JupyterHub, by its pods' names where labels are not exported; operators, directly or through a Job or a Spark
      # driver; and model servers.
      - alert: GpuUnexplainedLoad
        expr: |
          max by (cluster, namespace, pod) (
            min_over_time(gpu_pod:gpuwaste_busy:mean5m[25m]) > 0.9
            and gpu_pod:gpuwaste_busy:ratio and gpu_pod:gpuwaste_busy:ratio offset 30m
            and count_over_time(gpu_pod:gpuwaste_busy:ratio[30m:1m]) >= 27
          )
          unless on (cluster, namespace, pod) (
            pod:gpuwaste_load_expected:info

            or kube_pod_labels{label_notebook_name!=""}
            or kube_pod_labels{label_notebooks_kubeflow_org_workspace_name!=""}
            or kube_pod_labels{label_serving_kserve_io_inferenceservice!=""}
            or kube_pod_labels{label_volcano_sh_job_name!=""}
            or kube_pod_labels{label_leaderworkerset_sigs_k8s_io_name!=""}

            or kube_pod_owner{owner_kind=~"|<none>"} and on (cluster, namespace, pod) (
              kube_pod_labels{label_component="singleuser-server"}
              or kube_pod_labels{label_app_kubernetes_io_component="singleuser-server"}
              or kube_pod_owner{pod=~"jupyter-.+"} unless on (cluster) kube_pod_labels{label_component!=""}
            )

            or kube_pod_owner{owner_kind=~"(PyTorch|TF|MPI|XGBoost|Paddle|JAX|MX|Train|Ray)Job|JobSet"}
            or kube_pod_owner{owner_kind=~"RayCluster|RayService|Workflow|SparkApplication"}
            or kube_pod_owner{owner_kind="Job"} and on (cluster, namespace, owner_name) label_replace(
              group by (cluster, namespace, job_name) (kube_job_owner{owner_kind=~"(MPI|Train|Ray)Job|JobSet|Workflow"}),
              "owner_name", "$1", "job_name", "(.+)")
            or kube_pod_owner{owner_kind="Pod"} and on (cluster, namespace, owner_name) label_replace(
              group by (cluster, namespace, pod) (kube_pod_owner{owner_kind="SparkApplication"}),
              "owner_name", "$1", "pod", "(.+)")

            or kube_pod_container_info{container="kserve-container"}
            or kube_pod_container_info{image_spec=~`nvcr\.io/nim/.+|(.*/)?tensorflow/serving([:@][^/]*)?`}
            or kube_pod_container_info{image_spec=~`(.*/)?[^/:@]*(vllm|tritonserver|text-(generation|embeddings)-inference|sglang|torchserve|ollama|lmdeploy|tensorrt-llm|llama\.cpp)[^/:@]*(/[^/:@]+)?([:@][^/]*)?`}
          )
        labels: {severity: warning, audience: security}
        annotations:
          summary: Heavy GPU load that is not known as training, serving or a notebook
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} has kept a GPU at least {{ humanizePercentage $value }} busy for
            30 minutes. If it trains a model, label it workload=training.

      # A server that takes most of the memory when it starts, and keeps it, is not rising.
      - alert: GpuMemoryRising
        expr: |
          gpu_pod:gpuwaste_memory:ratio > 0.95
          and min_over_time(gpu_pod:gpuwaste_memory:ratio[5m])
            > (max_over_time(gpu_pod:gpuwaste_memory:ratio[30m] offset 30m) > 0.1) + 0.0005
          and gpu_pod:gpuwaste_memory:ratio offset 45m
          unless on (cluster, namespace, pod) time() - kube_pod_start_time < 45 * 60
        labels: {severity: warning, audience: platform}
        annotations:
          summary: A GPU's memory is nearly full, and rising
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} has filled {{ humanizePercentage $value }} of GPU
            {{ $labels.gpu }} of {{ $labels.node }}.

      - alert: GpuTemperatureHigh
        expr: card:gpuwaste_temperature:celsius > 85
        labels: {severity: warning, audience: platform}
        annotations:
          summary: A GPU is over 85 °C
          description: GPU {{ $labels.gpu }} of {{ $labels.node }} is at {{ $value }} °C.

      - alert: GpuPowerUnusual
        expr: |
          (
            min_over_time(card:gpuwaste_power:watts[10m]) > 1.1 * card:gpuwaste_power_limit:watts
            or (
              min_over_time(card:gpuwaste_power:watts[10m]) > clamp_min(0.6 * card:gpuwaste_power_limit:watts, 55)
              and max by (cluster, node, gpu) (max_over_time(gpu:gpuwaste_busy:ratio[10m])) < 0.05
            )
          )
          and card:gpuwaste_power:watts offset 10m
          and count_over_time(card:gpuwaste_power:watts[10m:1m]) >= 9
        labels: {severity: warning, audience: platform}
        annotations:
          summary: A GPU draws more power than its limit, or than its work explains
          description: >-
            GPU {{ $labels.gpu }} of {{ $labels.node }} has drawn at least {{ printf "%.0f" $value }} W for 10 minutes.

      # Each five-minute mean, on each of the pod's GPUs. It may well be working, so this never says idle.
      - alert: GpuLowUse
        expr: |
          max by (cluster, namespace, pod) (max_over_time(gpu_pod:gpuwaste_busy:mean5m[55m])) < 0.05
          unless on (cluster, namespace, pod) (
            gpu_pod:gpuwaste_holder:info
            unless (gpu_pod:gpuwaste_busy:ratio offset 1h and count_over_time(gpu_pod:gpuwaste_busy:ratio[1h:1m]) >= 54)
          )
          and on (cluster, namespace, pod) gpu_pod:gpuwaste_holder:info
        labels: {severity: info, audience: team}
        annotations:
          summary: A pod has made little use of its GPUs for an hour
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} has used no GPU more than {{ humanizePercentage $value }} in any
            5 minutes of the last hour.
