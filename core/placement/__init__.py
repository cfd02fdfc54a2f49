"""Where a pod could run, as the scheduler would see it. Findings, `fit` and `wait` all ask here."""
