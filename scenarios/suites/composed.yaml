# The pairs of incidents that are offered as one episode.
scenarios:
  - expired-and-unpartitioned
  - revoked-and-behind
  - shadowed-and-pinned
  - unreadable-and-poisoned
