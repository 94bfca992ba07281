# The same checks as CI, with the same tools. They need tox on PATH.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff and import direction
        entry: tox -q -e lint
        language: system
        types: [python]
        pass_filenames: false
      - id: types
        name: mypy
        entry: tox -q -e types
        language: system
        files: ^skfair_sampling/
        pass_filenames: false
