name: loaderlint
description: Find slow or silently wrong PyTorch data pipelines, and annotate them.
branding:
  icon: zap
  color: orange

inputs:
  paths:
    description: Files and folders to check, quoted as in a shell.
    default: "."
  args:
    description: More flags for `loaderlint check`, quoted as in a shell.
    default: ""
  working-directory:
    description: The folder to run in.
    default: "."
  python-version:
    description: The Python that runs loaderlint, 3.11 or later. The job's own Python stays as it is.
    default: "3.12"

runs:
  using: composite
  steps:
    # The job keeps its own Python. So the later steps each set LD_LIBRARY_PATH, as setup-python would
    # have: without it, an interpreter outside the usual tool cache does not find its libpython.
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - name: Install loaderlint
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -P -m pip install --quiet --disable-pip-version-check --upgrade \
          --target "$RUNNER_TEMP/loaderlint" "$GITHUB_ACTION_PATH"

    # Inputs arrive through the environment, so that no shell ever expands them.
    - name: Check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_PATHS: ${{ inputs.paths }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        PYTHONPATH="$RUNNER_TEMP/loaderlint" "$PYTHON" -P - <<'PYTHON'
        import os
        import shlex

        from loaderlint.cli.main import main

        # A copy of this action inside the workspace is not the project's code.
        own = os.path.normpath(os.environ["GITHUB_ACTION_PATH"])
        fixed = ["check", "--no-cache", "--output-format", "github", "--extend-exclude", own]
        args, paths = (shlex.split(os.environ[name]) for name in ("INPUT_ARGS", "INPUT_PATHS"))
        main([*fixed, *args, "--", *paths], prog_name="loaderlint")
        PYTHON
