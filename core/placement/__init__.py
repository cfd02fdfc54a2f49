"""Works out where a pod could run, as the scheduler would. Findings, `fit` and `wait` all ask here."""
