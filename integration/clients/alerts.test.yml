# For `promtool test rules`.
rule_files: [../../conf/examples/prometheus/alerts.yml]
tests:
  - name: a change of leader pages nobody, but the loss of all does
    interval: 1m
    input_series:
      - { series: 'verbline_namenode_active{instance="a"}', values: "1x5 0x20" }
      - { series: 'verbline_namenode_active{instance="b"}', values: "0x5 1x5 0x14" }
    alert_rule_test:
      - { eval_time: 10m, alertname: VerblineNoActiveNamenode, exp_alerts: [] }
      - eval_time: 15m
        alertname: VerblineNoActiveNamenode
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "No namenode is active; run haadmin -getAllServiceState" }
  - name: the first fallback counts
    interval: 1m
    input_series:
      - { series: 'verbline_rpc_fallbacks_total{instance="a",cause="PortDown"}', values: "0x5 1x5" }
    alert_rule_test:
      - { eval_time: 4m, alertname: VerblineFellBackToTcp, exp_alerts: [] }
      - eval_time: 8m
        alertname: VerblineFellBackToTcp
        exp_alerts:
          - exp_labels: { severity: ticket, instance: a, cause: PortDown }
            exp_annotations: { summary: "a has fallen back to TCP (PortDown); run doctor" }
