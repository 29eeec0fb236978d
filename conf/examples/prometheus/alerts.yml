# Alert rules for Prometheus. They expect every daemon's /metrics to be scraped as the job `verbline`,
# and one cluster for each Prometheus. docs/runbook.md says what to do.
groups:
  - name: verbline
    rules:
      - alert: VerblineNoActiveNamenode
        expr: absent(verbline_namenode_active == 1)
        for: 1m
        labels: { severity: page }
        annotations: { summary: "No namenode is active; run haadmin -getAllServiceState" }
      - alert: VerblineBlocksLost
        expr: sum(verbline_ailing_blocks{state=~"missing|corrupt"}) > 0
        for: 2m
        labels: { severity: page }
        annotations: { summary: "{{ $value }} blocks have no good replica; run fsck / -list-corruptfileblocks" }
      - alert: VerblineSafeMode
        expr: max(verbline_safe_mode) == 1
        for: 15m
        labels: { severity: page }
        annotations: { summary: "The cluster takes no changes; run dfsadmin -safemode get" }
      - alert: VerblineNearlyFull
        expr: sum(verbline_space_bytes{kind="remaining"}) / sum(verbline_space_bytes{kind="capacity"}) < 0.1
        for: 15m
        labels: { severity: page }
        annotations: { summary: "Under a tenth of the cluster's space is left" }
      - alert: VerblineDaemonDown
        expr: up{job="verbline"} == 0
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.instance }} does not answer" }
      - alert: VerblineNamenodeOutOfReach
        expr: max by (name) (verbline_namenode_role{role="unreachable"}) == 1
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "The other namenodes cannot reach {{ $labels.name }}" }
      - alert: VerblineNamenodeLags
        expr: max by (name) (verbline_namenode_lag_edits) > 100000
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "Namenode {{ $labels.name }} does not keep up" }
      - alert: VerblineDatanodesDead
        expr: max(verbline_datanodes{state="dead"}) > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $value }} datanodes are dead; run dfsadmin -report -dead" }
      - alert: VerblineRepairDoesNotEnd
        expr: max(verbline_ailing_blocks{state="under_replicated"}) > 0
        for: 2h
        labels: { severity: ticket }
        annotations: { summary: "{{ $value }} blocks have too few replicas; run fsck /" }
      - alert: VerblineRetirementStuck
        expr: max(verbline_stuck_retirements) > 0
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "A datanode cannot retire; dfsadmin -report says why" }
      - alert: VerblineVolumeSick
        expr: verbline_volume_failed + verbline_volume_hung > 0
        for: 2m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.path }} on {{ $labels.instance }} hangs or has failed" }
      - alert: VerblineCallsFail
        expr: sum by (instance) (increase(verbline_rpc_errors_total[10m])) > 100
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "Calls to {{ $labels.instance }} keep failing; see its log" }
      - alert: VerblineFellBackToTcp
        expr: increase(verbline_rpc_fallbacks_total[15m]) > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.instance }} has fallen back to TCP ({{ $labels.cause }}); run doctor" }
