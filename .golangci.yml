version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    misspell:
      ignore-rules: [descripcion, dependencias, despide] # Spanish, as one dialect of feature lists has it
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way: cmd to runner to the rest, audit to egress to limits, images to sandbox.
    depguard:
      rules:
        runner:
          files: ["**/runner/**"]
          deny:
            - { pkg: sbx/cmd, desc: the runner never calls the commands }
        loop:
          files: ["**/runner/loop/**", "**/runner/step/**"]
          list-mode: lax
          allow: [sbx/runner/step, sbx/runner/loop, sbx/internal/frame, sbx/internal/render]
          deny:
            - { pkg: sbx/, desc: the loop runs inside the container and shares only messages with the host }
        sandbox:
          files: ["**/sandbox/**"]
          list-mode: lax
          allow: [sbx/sandbox, sbx/internal]
          deny:
            - { pkg: sbx/, desc: the sandbox knows nothing of what runs in it }
        images:
          files: ["**/images/**"]
          list-mode: lax
          allow: [sbx/images, sbx/sandbox, sbx/checkpoint/tree, sbx/internal]
          deny:
            - { pkg: sbx/, desc: images build on the sandbox and on trees of files alone }
        egress:
          files: ["**/egress/**"]
          list-mode: lax
          allow: [sbx/egress, sbx/limits, sbx/internal]
          deny:
            - { pkg: sbx/, desc: egress builds on limits alone }
        audit:
          files: ["**/audit/**"]
          list-mode: lax
          allow: [sbx/audit, sbx/egress, sbx/limits/publish, sbx/internal]
          deny:
            - { pkg: sbx/, desc: "an audit needs records and the proxy's judge, and no run" }
        limits:
          files: ["**/limits/**"]
          list-mode: lax
          allow: [sbx/limits, sbx/internal]
          deny:
            - { pkg: sbx/, desc: limits are decisions that depend on no other part }
            - { pkg: net/http, desc: limits use no network }
        checkpoint:
          files: ["**/checkpoint/**"]
          list-mode: lax
          allow: [sbx/checkpoint, sbx/internal]
          deny:
            - { pkg: sbx/, desc: checkpoints depend on no other part }
        leaves:
          files: ["**/internal/batch/**", "**/internal/descriptor/**", "**/internal/paths/**", "**/internal/config/**", "**/internal/frame/**", "**/internal/idle/**", "**/internal/money/**", "**/internal/record/**", "**/internal/render/**", "**/internal/program/**", "**/internal/statusline/**", "**/internal/durable/**"]
          list-mode: lax
          allow: [sbx/internal]
          deny:
            - { pkg: sbx/, desc: internal packages are leaves }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [sbx]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
