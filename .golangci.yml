version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, intrange, misspell, nilerr, nolintlint, unconvert]
  settings:
    errorlint:
      comparison: false # io.EOF and raw errnos are compared directly
    depguard:
      rules:
        only-fs-speaks-fuse:
          files: ["!**/fs/*.go", "!$test"]
          deny: [{pkg: github.com/hanwen/go-fuse, desc: only package fs imports go-fuse}]
        only-the-command-links-clouds:
          files: ["!**/cmd/**", "!**/cloudtest/**", "!$test"]
          deny: [{pkg: deltafs/delta/store/cloud, desc: cloud drivers are linked by the command}]
        delta-is-a-library:
          files: ["**/delta/**", "!$test"]
          deny:
            - {pkg: deltafs/export, desc: imports run from export to delta}
            - {pkg: deltafs/fs, desc: imports run from fs to delta}
            - {pkg: deltafs/staging, desc: imports run from staging to delta}
        only-the-command-caches-reads:
          files: ["**/delta/**", "!**/delta/store/cached/**", "!$test"]
          deny:
            - {pkg: deltafs/cache, desc: the command hands delta a cached opener}
            - {pkg: deltafs/delta/store/cached, desc: the command hands delta a cached opener}
        export-knows-no-mount:
          files: ["**/export/**", "**/staging/**", "!$test"]
          deny: [{pkg: deltafs/fs, desc: imports run from fs to export and staging}]
        cache-is-a-leaf:
          files: ["**/cache/**", "!$test"]
          deny: [{pkg: deltafs/, desc: cache knows nothing of Delta}]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
