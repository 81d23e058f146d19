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
        formats-know-no-table:
          files: ["**/delta/{ahead,column,dv,expr,fault,pq,schema,spill,store,text}/**", "!$test"]
          list-mode: lax
          allow: [deltafs/cache, deltafs/delta/ahead, deltafs/delta/column, deltafs/delta/fault, deltafs/delta/pq, deltafs/delta/schema, deltafs/delta/store]
          deny: [{pkg: deltafs/, desc: imports run from delta to its formats}]
        readers-run-no-operation:
          files: ["**/{fs,export,staging,view}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: deltafs/delta/alter, desc: operations are run by the command}
            - {pkg: deltafs/delta/change, desc: operations are run by the command}
            - {pkg: deltafs/delta/optimize, desc: operations are run by the command}
            - {pkg: deltafs/delta/restore, desc: operations are run by the command}
            - {pkg: deltafs/delta/vacuum, desc: operations are run by the command}
            - {pkg: deltafs/delta/write, desc: operations are run by the command}
        cache-is-a-leaf:
          files: ["**/cache/**", "!$test"]
          deny: [{pkg: deltafs/, desc: cache knows nothing of Delta}]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
