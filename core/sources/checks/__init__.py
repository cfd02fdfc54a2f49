"""The sources' part of `doctor`: what a scan can see, what it cannot, and the value that would mend that."""

OPERATOR = "In the gpu-operator chart's values"
STACK = "In the kube-prometheus-stack chart's values"
SETTINGS = "In gpuwaste's settings"
