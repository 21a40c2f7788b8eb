telemetry:
  enabled: false
nux:
  enabled: false
# Progress goes to the run's event log. Capturing standard output as well would only delay it in the terminal.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
