version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, nilerr, unconvert, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Only io.EOF itself is a clean end. A wrapped one is a broken transfer.
      - linters: [errorlint]
        source: '[=!]= io\.EOF'
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
