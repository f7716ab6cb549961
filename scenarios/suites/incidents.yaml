# The scenarios on real stores and proxies.
scenarios:
  - kinto-rotated-hmac
  - kinto-trigger-disabled
  - orphan-prepared-tx
  - pooler-session-leak
  - resolved-once
  - retry-storm
  - role-statement-timeout
  - snapshot-fails
