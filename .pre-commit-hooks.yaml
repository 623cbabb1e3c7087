- id: loaderlint
  name: loaderlint
  description: Find slow or silently wrong PyTorch data pipelines.
  entry: loaderlint check --force-exclude --quiet
  language: python
  types_or: [python, jupyter]
  require_serial: true
  # Notes do not fail the hook, and pre-commit hides the output of a hook that passes.
  verbose: true
  minimum_pre_commit_version: "2.9.2"

- id: loaderlint-fix
  name: loaderlint (fix)
  description: Find slow or silently wrong PyTorch data pipelines and apply the safe fixes.
  entry: loaderlint check --force-exclude --quiet --fix
  language: python
  types_or: [python, jupyter]
  require_serial: true
  verbose: true
  minimum_pre_commit_version: "2.9.2"
