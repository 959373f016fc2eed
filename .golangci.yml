version: "2"

run:
  build-tags: [long, cuda]

linters:
  default: standard
  enable: [depguard]
  settings:
    depguard:
      # A request travels http → actors → gpu, and only cmd knows all three.
      rules:
        messages:
          files: ["${config-path}/messages/**"]
          list-mode: lax
          allow: [troupe/messages]
          deny: [{pkg: troupe/, desc: messages imports nothing of ours}]
        tracing:
          files: ["${config-path}/tracing/**"]
          list-mode: lax
          allow: [troupe/messages, troupe/tracing]
          deny: [{pkg: troupe/, desc: tracing imports only messages}]
        actors:
          files: ["${config-path}/actors/**"]
          list-mode: lax
          allow: [troupe/messages, troupe/tracing, troupe/actors]
          deny: [{pkg: troupe/, desc: actors imports only messages and tracing}]
        gpu:
          files: ["${config-path}/gpu/**"]
          list-mode: lax
          allow: [troupe/messages, troupe/gpu]
          deny: [{pkg: troupe/, desc: gpu imports only messages}]
        http:
          files: ["${config-path}/http/**"]
          list-mode: lax
          allow: [troupe/messages, troupe/tracing, troupe/http]
          deny: [{pkg: troupe/, desc: http imports only messages and tracing}]
        # The APIs sit on generate, and generate on the packages for text.
        generate:
          files: ["${config-path}/http/internal/generate/**", "${config-path}/http/internal/text/**"]
          list-mode: lax
          deny:
            - {pkg: net/http, desc: generate and text run without HTTP}
            - {pkg: github.com/labstack/echo, desc: generate and text run without HTTP}
            - {pkg: troupe/http/internal/api, desc: generate and text know no wire format}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
