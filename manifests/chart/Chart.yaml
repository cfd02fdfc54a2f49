apiVersion: v2
name: gpuwaste
description: A Slack bot that gets wasted GPUs back on Kubernetes
version: 0.1.0
appVersion: 0.1.0
