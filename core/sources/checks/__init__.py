"""The checks of `doctor` on the sources: what a scan can see, what it cannot, and the values that would fix that."""

# Where a fix goes.
IN_OPERATOR_VALUES = "In the gpu-operator chart's values"
IN_STACK_VALUES = "In the kube-prometheus-stack chart's values"
IN_SETTINGS = "In gpuwaste's settings"
IN_ROLE = "In the rules of the account's ClusterRole"
